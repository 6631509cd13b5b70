// Buttons and forms call the server's actions, and the server draws the page afresh. No markup is built here from data.
import { whileGuarded, withSteadyAim } from "./guard.js";
import { patch } from "./patch.js";

const REFRESH_EVERY_MS = 5000;
const PATIENCE_MS = 10000;
const TOAST_STAYS_MS = 8000;
const live = document.getElementById("hw-live");
// Without a password that may be in the page's URL, which fetch would refuse.
const here = location.origin + location.pathname + location.search;
let latestRefresh = 0;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function toast({ text, is_warning: isWarning, link }, kind = isWarning ? "warning" : "success") {
  const onward = link ? [element("a", { href: link[1] }, link[0])] : [];
  const close = element("button", { className: "btn-close flex-shrink-0", ariaLabel: "Dismiss" });
  const box = element("div", { className: `toast hw-toast text-bg-${kind}` }, element("div", {}, text, ...onward), close);
  close.dataset.bsDismiss = "toast";
  box.addEventListener("hidden.bs.toast", () => box.remove());
  document.getElementById("toast-container").replaceChildren(box);
  new bootstrap.Toast(box, { autohide: kind === "success" && !link, delay: TOAST_STAYS_MS }).show();
}

function showStatus(text, isStale) {
  document.getElementById("hw-status").textContent = isStale ? `Stale: ${text}` : text;
  document.getElementById("hw-dot").className = `status-dot status-dot-${isStale ? "error" : "live"}`;
  live.classList.toggle("hw-stale", isStale);
}

function show(page, aimedAt) {
  // A page that began as an error has none of its controls.
  if (document.getElementById("hw-problem")) return location.reload();
  const focused = document.activeElement;
  const around = [];
  for (let node = focused; live.contains(node); node = node.parentElement) around.push(node);
  const isHeld = withSteadyAim(() => patch(live, page.getElementById("hw-live"), aimedAt));
  if (document.activeElement !== focused) {
    around.find((node) => node.isConnected && node.matches("a, button, input, [tabindex]"))?.focus({ preventScroll: true });
  }
  showStatus(isHeld ? "Live; rows stay in place under the pointer" : "Live", false);
}

async function refresh({ mayMoveRows = false } = {}) {
  const own = ++latestRefresh;
  let response, page;
  try {
    response = await fetch(here, { signal: AbortSignal.timeout(PATIENCE_MS) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return showStatus("Flower does not answer", true);
  }
  if (own !== latestRefresh) return;
  if (!response.ok) return showStatus(page.getElementById("hw-problem")?.textContent ?? `HTTP ${response.status}`, true);
  // On a touch screen, whatever was tapped last stays hovered.
  const isAiming = !mayMoveRows && matchMedia("(hover: hover)").matches;
  show(page, isAiming ? live.querySelector("button:hover") : null);
}

async function post(action, fields) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) };
  const response = await fetch(new URL(`console/${action}`, here), options).catch(() => {
    throw new Error("Flower does not answer");
  });
  const answer = await response.json().catch(() => ({ error: `HTTP ${response.status}` }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function act(source, fields) {
  return whileGuarded(async () => {
    const notice = await post(source.dataset.action, fields);
    source.closest("dialog")?.close();
    if (notice.go_to) {
      sessionStorage.setItem("hw-notice", JSON.stringify(notice));
      return location.assign(new URL(notice.go_to, here));
    }
    await refresh({ mayMoveRows: true });
    toast(notice);
  });
}

function openDialog(dialog, fields) {
  const form = dialog.querySelector("form");
  form.reset();
  for (const [name, value] of Object.entries(fields)) form.elements[name].value = value ?? "";
  dialog.querySelector("[role=alert]").textContent = "";
  whileGuarded(() => dialog.showModal());
}

async function press(button) {
  const { dialog, selection, confirm: question } = button.dataset;
  const fields = JSON.parse(button.dataset.fields ?? "{}");
  if (dialog) return openDialog(document.getElementById(dialog), fields);
  const ticked = selection ? [...live.querySelectorAll(`[name=${selection}]:checked`)] : [];
  if (selection && !ticked.length) return toast({ text: "Tick some results first.", is_warning: true });
  if (selection) fields[selection] = ticked.map((box) => box.value);
  if (question && !confirm(question)) return;
  await act(button, fields);
  for (const box of ticked) box.checked = false;
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-close]")) target.closest("dialog").close();
  const button = target.closest("button[data-action], button[data-dialog]");
  if (button) press(button).catch((error) => toast({ text: error.message }, "danger"));
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!form.dataset.action) return;
  event.preventDefault();
  act(form, Object.fromEntries(new FormData(form))).catch((error) => {
    form.querySelector("[role=alert]").textContent = error.message;
  });
});

document.querySelector(".hw-filter [type=checkbox]")?.addEventListener("change", ({ target }) => target.form.submit());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.querySelector(".hw-page").disabled = false;

function poll() {
  setTimeout(() => (document.hidden ? poll() : refresh().finally(poll)), REFRESH_EVERY_MS);
}
poll();
if (document.getElementById("hw-problem")) showStatus("no data", true);
const carriedOver = sessionStorage.getItem("hw-notice");
sessionStorage.removeItem("hw-notice");
if (carriedOver) toast(JSON.parse(carriedOver));
