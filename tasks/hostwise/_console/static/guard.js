// A press counts only for a button that the operator has had time to see. An action redraws the page, so a second click
// or key would land on the next row's button, or on the opposite one. Buttons therefore rest while an action runs, and
// for a moment after it, after a dialog has opened, and after a refresh has changed the one that is aimed at.

const REST_MS = 700;
const page = document.querySelector(".hw-page");
let running = 0;
let resting = null;
let pointer = null;

function showGuard() {
  for (const button of page.querySelectorAll("button:not([data-close])")) button.ariaDisabled = running || resting ? "true" : null;
}

function wake() {
  clearTimeout(resting);
  resting = null;
  showGuard();
}

function rest() {
  clearTimeout(resting);
  resting = setTimeout(wake, REST_MS);
  showGuard();
}

export async function whileGuarded(work) {
  running++;
  showGuard();
  try {
    return await work();
  } finally {
    running--;
    rest();
  }
}

function aims() {
  const buttons = [pointer && document.elementFromPoint(...pointer), document.activeElement].map((it) => it?.closest("button"));
  return JSON.stringify(buttons.map((button) => [button?.dataset.action, button?.dataset.fields]));
}

export function withSteadyAim(redraw) {
  const before = aims();
  const outcome = redraw();
  if (aims() === before) showGuard();
  else rest();
  return outcome;
}

document.addEventListener("pointermove", ({ clientX, clientY }) => (pointer = [clientX, clientY]));
document.addEventListener("input", wake);
document.addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && !event.target.matches("textarea")) event.preventDefault();
});
document.addEventListener("click", (event) => {
  const control = event.target.closest("button, a");
  if (control && (event.detail > 1 || control.ariaDisabled)) {
    event.preventDefault();
    event.stopPropagation();
  }
}, { capture: true });
