// The alarm's sound. A browser allows none until someone has touched the page.

import { fill, find } from "./common.js";

const REPEAT_MS = 10_000;
const NOTES_S = [0, 0.2, 0.4, 0.9, 1.1];

let audio, soundedAt = -Infinity;
let isOn = localStorage.getItem("sound") === "on";

function show() {
  const state = !isOn ? "off" : audio?.state === "running" ? "on" : "needs a click";
  fill(document, { "#sound": `Sound ${state}` });
  find("#sound").setAttribute("aria-pressed", isOn);
}

function start() {
  audio ??= Object.assign(new AudioContext(), { onstatechange: show });
  show();
  return audio.resume();
}

function play(notes_s, hertz) {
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

/** `new` sounds at once; `waiting`, and the lower `trouble`, every ten seconds. */
export function sound(kind) {
  if (!isOn || audio?.state !== "running") return;
  if (kind !== "new" && performance.now() - soundedAt < REPEAT_MS) return;
  soundedAt = performance.now();
  if (kind === "trouble") play(NOTES_S.slice(0, 2), 440);
  else play(NOTES_S, 880);
}

find("#sound").addEventListener("click", () => {
  isOn = !isOn || audio?.state !== "running";
  localStorage.setItem("sound", isOn ? "on" : "off");
  if (isOn) start().then(() => play([0], 880));
  show();
});
for (const event of ["click", "keydown"]) {
  document.addEventListener(event, ({ target }) => isOn && target.id !== "sound" && start());
}
if (isOn) start();
show();
