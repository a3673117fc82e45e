// The sign-in page. The server gives it in place of the page that was asked for.

import { post, reviewer } from "./api.js";
import { find, show } from "./dom.js";
import { sound } from "./sound.js";

const form = find("form");
form.elements.reviewer.value = reviewer() ?? "";
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await post("session", form.elements.token.value);
    localStorage.setItem("reviewer", form.elements.reviewer.value);
    sessionStorage.removeItem("locked out");
    location.reload();
  } catch (error) {
    show(".error", `Not signed in: ${error.message}.`);
  }
});

// A screen that was watching a ward must not fall quiet unnoticed.
if (sessionStorage.getItem("locked out")) {
  show(".error", "This screen was signed out, and shows no alarms until someone signs in.");
  setInterval(() => sound([{ id: "locked out", priority: "trouble" }]), 1000);
}
