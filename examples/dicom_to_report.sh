#!/usr/bin/env bash
# From a folder of DICOM files and tracker exports to a report on whether the gaze helped.
#   examples/dicom_to_report.sh SCANS EXPORTS OUT
# SCANS holds the files, at any depth, and labels.csv with the columns image, label, patient and
# split. EXPORTS holds the tracker's files, recorded on a 1920 x 1080 screen with the image fitted.
# FIT_FLAGS, PREDICT_FLAGS and STUDY_FLAGS add flags; PRETRAINING_OPTIONS adds --cfg-options.
set -euo pipefail
scans=$1 exports=$2 out=$3

focus gaze import "$exports"/* --images "$scans" --out "$out/recorded" \
    --screen 1920x1080 --placement fit
# shellcheck disable=SC2086
focus gaze fit --images "$scans" --recorded "$out/recorded" --out "$out/predictor.pth" \
    ${FIT_FLAGS:-}
# shellcheck disable=SC2086
focus gaze predict "$out/predictor.pth" --images "$scans" --out "$out/maps" ${PREDICT_FLAGS:-}
# shellcheck disable=SC2086
focus study controls --data-root "$scans" --gaze-root "$out/maps" --out "$out/study" \
    --patient-pattern '' --fractions 0.1 1 ${STUDY_FLAGS:-} \
    --cfg-options train_cfg.max_epochs=200 ${PRETRAINING_OPTIONS:-}
