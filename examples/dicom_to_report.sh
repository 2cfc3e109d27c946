#!/usr/bin/env bash
# From a folder of DICOM files and tracker exports to a report on whether the gaze helped.
#   examples/dicom_to_report.sh SCANS EXPORTS OUT
# SCANS holds the files, at any depth, and labels.csv with the columns image, label, patient and
# split. EXPORTS holds the tracker's files, recorded on a 1920 x 1080 screen with the image fitted.
# PREDICTOR_OPTIONS and PRETRAINING_OPTIONS add --cfg-options; STUDY_FLAGS adds flags.
set -euo pipefail
scans=$1 exports=$2 out=$3

focus gaze import "$exports"/* --images "$scans" --out "$out/recorded" \
    --screen 1920x1080 --placement fit
# shellcheck disable=SC2086
focus train gaze_unet_knee --data-root "$scans" --gaze-root "$out/recorded" \
    --work-dir "$out/predictor" --resume --cfg-options randomness.seed=0 ${PREDICTOR_OPTIONS:-}
focus gaze predict "$(cat "$out/predictor/last_checkpoint")" --images "$scans" --out "$out/maps"
# shellcheck disable=SC2086
focus study controls --data-root "$scans" --gaze-root "$out/maps" --out "$out/study" \
    --patient-pattern '' --fractions 0.1 1 ${STUDY_FLAGS:-} \
    --cfg-options train_cfg.max_epochs=200 ${PRETRAINING_OPTIONS:-}
