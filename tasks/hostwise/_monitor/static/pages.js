// Buttons call the JSON API, and the server draws the page afresh. No markup is built here from data.
(() => {
  "use strict";

  const REFRESH_EVERY_MS = 5000;
  const live = document.getElementById("hw-live");
  const dialog = document.getElementById("hw-block");
  let latestRefresh = 0;

  function toast(message, kind) {
    const element = document.createElement("div");
    element.className = `toast toast-body text-bg-${kind} border-0 p-3`;
    element.textContent = message;
    element.addEventListener("hidden.bs.toast", () => element.remove());
    document.getElementById("toast-container").append(element);
    new bootstrap.Toast(element).show();
  }

  function showStatus(problem) {
    document.getElementById("hw-status").textContent = problem ? `Stale: ${problem}` : "Live";
    document.getElementById("hw-dot").className = `status-dot status-dot-${problem ? "error" : "live"}`;
  }

  async function refresh() {
    const own = ++latestRefresh;
    try {
      // The origin leaves out a password in the page's URL, which fetch would refuse.
      const response = await fetch(location.origin + location.pathname + location.search);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (own !== latestRefresh) return;
      if (!response.ok) return showStatus(page.getElementById("hw-problem")?.textContent ?? response.statusText);
      live.replaceChildren(...page.getElementById("hw-live").childNodes);
      showStatus(null);
    } catch {
      showStatus("Flower does not answer");
    }
  }

  function summary(answer) {
    if (answer.state) return `Crawl ${answer.name} is ${answer.state}.`;
    if (answer.host) return answer.paused_until ? `${answer.host} is paused: ${answer.pause_reason}` : `${answer.host} is not paused.`;
    const [[verb, count]] = Object.entries(answer);
    return `${count.toLocaleString("en")} ${count === 1 ? "URL" : "URLs"} ${verb}.`;
  }

  async function post(route, body) {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body };
    const response = await fetch(`${location.origin}/api/hostwise/${route}`, options);
    const answer = await response.json();
    if (!response.ok) throw new Error(answer.error);
    await refresh();
    toast(summary(answer), "success");
  }

  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-post], [data-block]");
    if (!button) return;
    if ("block" in button.dataset) {
      dialog.querySelector("[name=host]").value = button.dataset.block;
      dialog.querySelector("[role=alert]").textContent = "";
      dialog.showModal();
    } else if (!button.dataset.confirm || confirm(button.dataset.confirm)) {
      button.disabled = true;
      post(button.dataset.post, button.dataset.body ?? "{}")
        .catch((error) => toast(error.message, "danger"))
        .finally(() => (button.disabled = false));
    }
  });

  dialog?.addEventListener("reset", () => dialog.close());
  dialog?.addEventListener("submit", (event) => {
    event.preventDefault();
    post("hosts/block", JSON.stringify(Object.fromEntries(new FormData(event.target))))
      .then(() => event.target.reset())
      .catch((error) => (dialog.querySelector("[role=alert]").textContent = error.message));
  });

  document.querySelector(".hw-search [type=checkbox]")?.addEventListener("change", (event) => event.target.form.submit());

  // A row must not move from under a pointer that is about to click it, nor a selection vanish before it is copied.
  const isInUse = () => live.querySelector("button:hover, :focus-visible") || !getSelection().isCollapsed;

  async function poll() {
    if (!document.hidden && !isInUse()) await refresh();
    setTimeout(poll, REFRESH_EVERY_MS);
  }
  setTimeout(poll, REFRESH_EVERY_MS);
  showStatus(document.getElementById("hw-problem") ? "no data" : null);
})();
