// Says on every page, Flower's own too, when what the page shows cannot be true or nothing is being fetched.
(() => {
  "use strict";

  const CHECK_EVERY_MS = 5000;
  const PATIENCE_MS = 10000;
  const banner = document.getElementById("hw-banner");

  async function problems() {
    try {
      // The origin leaves out a password in the page's URL, which fetch would refuse.
      const response = await fetch(location.origin + banner.dataset.source, { signal: AbortSignal.timeout(PATIENCE_MS) });
      const answer = await response.json();
      return response.ok ? [false, answer.warnings.join("\n")] : [true, answer.error];
    } catch (error) {
      return [true, error.name === "TimeoutError" ? "Redis or Flower does not answer" : "Flower does not answer"];
    }
  }

  async function check() {
    if (!document.hidden) {
      const [isDown, problem] = await problems();
      const text = isDown ? `${problem}\nWhat this page shows may be out of date.` : problem;
      if (banner.textContent !== text) banner.textContent = text;
      banner.classList.toggle("hw-down", isDown);
      banner.hidden = !text;
    }
    setTimeout(check, CHECK_EVERY_MS);
  }
  check();
})();
