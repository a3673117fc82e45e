// The alarms' sounds. A browser allows none until someone has touched the page.

import { duration } from "./times.js";

const SILENCE_S = 120;
// As on bedside monitors: ten pulses, three, or two. The most urgent come first.
const SOUNDS = {
  high: { notes_s: [0, 0.2, 0.4, 0.8, 1, 1.8, 2, 2.2, 2.6, 2.8], hertz: 960, every_s: 6 },
  trouble: { notes_s: [0, 0.5, 1, 1.5], hertz: 330, every_s: 10 },
  medium: { notes_s: [0, 0.35, 0.7], hertz: 660, every_s: 15 },
  low: { notes_s: [0, 0.4], hertz: 480, every_s: 60 },
};

const audio = new AudioContext();
const now_s = () => Date.now() / 1000;
let causes = [], heard = new Set(), sounded_s = -Infinity;
// It follows the reader from page to page.
let silence = JSON.parse(sessionStorage.getItem("silence")) ?? { until_s: 0, ids: [] };

function play({ notes_s, hertz }) {
  for (const delay_s of notes_s) {
    const at = audio.currentTime + delay_s;
    const tone = new OscillatorNode(audio, { type: "triangle", frequency: hertz });
    const volume = new GainNode(audio, { gain: 0 });
    volume.gain.setTargetAtTime(0.6, at, 0.01).setTargetAtTime(0, at + 0.12, 0.01);
    tone.connect(volume).connect(audio.destination);
    tone.start(at);
    tone.stop(at + 0.18);
  }
}

/** A silence covers only what was sounding when it began. */
const unsilenced = () => causes.filter(({ id }) => now_s() > silence.until_s || !silence.ids.includes(id));

/** Call it each second with all that should sound, each with an `id` and a `priority`. */
export function sound(given) {
  causes = given;
  const due = unsilenced();
  const gravest = SOUNDS[Object.keys(SOUNDS).find((name) => due.some(({ priority }) => priority === name))];
  if (!gravest || audio.state !== "running") return;
  const since_s = Math.abs(now_s() - sounded_s);
  const hasNew = due.some(({ id, priority }) => SOUNDS[priority] === gravest && !heard.has(id));
  if (since_s < (hasNew ? 1 : gravest.every_s)) return;
  [heard, sounded_s] = [new Set(due.map(({ id }) => id)), now_s()];
  play(gravest);
}

function silenceFor(seconds) {
  silence = { until_s: now_s() + seconds, ids: causes.map(({ id }) => id) };
  sessionStorage.setItem("silence", JSON.stringify(silence));
}

/** The state of the sound's one button, what it says, and what pressing it does. */
export function soundButton() {
  if (audio.state !== "running") return ["blocked", "Tap for sound", () => audio.resume()];
  if (unsilenced().length) return ["sounding", `Silence ${duration(SILENCE_S)}`, () => silenceFor(SILENCE_S)];
  // A second tap starts it anew, so a double tap does not take it back.
  if (causes.length) return ["silenced", `Silent for ${Math.ceil(silence.until_s - now_s())} s`, () => silenceFor(SILENCE_S)];
  return ["on", "Sound on", () => play(SOUNDS.low)];
}

for (const event of ["click", "keydown"]) addEventListener(event, () => audio.resume());
