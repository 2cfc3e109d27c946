// The screens that cover the image: help, pause, the tracker's check, faults and the end.

export const element = (id) => document.getElementById(id);

/** A button that acts as its key does. Names are set as text, never as HTML. */
export function keyButton(key, label, shownKey = key.length === 1 ? key.toUpperCase() : key) {
  const button = document.createElement('button');
  button.dataset.key = key;
  button.append(Object.assign(document.createElement('kbd'), { textContent: shownKey }), ` ${label}`);
  return button;
}

/** Put up a screen. `choices` gives a [label, action] by key, and `part` is an element to show. */
export function showScreen({ title = '', text = '', part, choices = {} }) {
  element('title').textContent = title;
  element('text').textContent = text;
  for (const id of ['help', 'geometry', 'dot']) element(id).hidden = id !== part;
  element('choices').replaceChildren(...Object.entries(choices).map(([key, [label]]) => keyButton(key, label)));
  element('screen').hidden = false;
  element(part)?.querySelector('input')?.focus();
}

const GOOD_DEGREES = 1.5;

export function describeCheck({ degrees }) {
  if (degrees.includes(null)) {
    const lost = degrees.filter((error) => error === null).length;
    return {
      title: 'The eyes were not tracked',
      text: `There was too little gaze at ${lost} of the five dots. Check your seat and the tracker.`,
    };
  }
  const mean = degrees.reduce((sum, error) => sum + error) / degrees.length;
  const advice = mean <= GOOD_DEGREES
    ? 'That is good enough to read.'
    : `That is more than ${GOOD_DEGREES}°. Calibrate the tracker in its own program, on this screen, and check again.`;
  return {
    title: `The tracker's error is ${mean.toFixed(1)}°`,
    text: `This is the mean of five dots, and the worst is ${Math.max(...degrees).toFixed(1)}°.\n${advice}`,
    isGood: mean <= GOOD_DEGREES,
  };
}

export function describeFault({ status }) {
  if (status === 500) return 'The station could not write it. The terminal says why.';
  if (status === 400 || status === 413) return 'The station refused it. Undo the last marks, or skip the image.';
  return 'The station does not answer. If its command has ended, run it again and open the address that it prints.';
}
