// The reading of one image until it is saved.

export class Draft {
  id = crypto.randomUUID();
  /** For a tracker: where the image was on the screen, and from when. */
  views = [];
  #history = [];

  /** `saved` is the station's reading of this image, or null. */
  constructor(saved) {
    this.replaces = saved?.id ?? null;
    this.seconds = saved?.seconds ?? 0;
    this.answer = { marks: saved?.marks ?? [], grades: saved?.grades ?? [], nothing: saved?.status === 'nothing' };
  }

  get isChanged() {
    return this.#history.length > 0;
  }

  change(changes) {
    this.#history.push(this.answer);
    this.answer = { ...this.answer, ...changes };
  }

  undo() {
    this.answer = this.#history.pop() ?? this.answer;
  }

  toSend(isSkipped) {
    const { id, replaces, seconds, views, answer: { marks, grades, nothing } } = this;
    if (isSkipped) return { id, replaces, seconds, status: 'skipped', marks: [], grades: [] };
    return { id, replaces, seconds, views, status: nothing ? 'nothing' : 'read', marks, grades };
  }
}
