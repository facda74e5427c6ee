// The visitor's user at the hosts of spaces, and the form that asks for it. The password is never stored.

import { byId, onSubmit, setText, typed } from "./dom.js";
import { visible } from "./format.js";

export class Login {
  user = "";
  /** The value of `Authorization`, or nothing. */
  header = "";
  #isOpened = false;
  #isNeeded = false;

  /** @param {() => void} changed */
  constructor(changed) {
    const [user, password] = ["login-user", "login-password"].map((id) => typed(id, HTMLInputElement));
    onSubmit("login", () => {
      this.user = user.value.trim();
      this.header = `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${this.user}:${password.value}`)))}`;
      password.value = "";
      this.#isOpened = false;
      this.#draw();
      changed();
    });
    byId("login-toggle").addEventListener("click", () => {
      const wasIn = this.user !== "";
      this.user = this.header = "";
      this.#isOpened = !wasIn && !this.#isOpened;
      this.#draw();
      if (wasIn) changed();
      else user.focus();
    });
  }

  /** @param {boolean} isNeeded Whether another user might be shown more. */
  offer(isNeeded) {
    this.#isNeeded = isNeeded;
    this.#draw();
  }

  #draw() {
    const [form, toggle] = [byId("login"), byId("login-toggle")];
    const isHidden = !this.#isOpened && !this.#isNeeded;
    if (isHidden && form.contains(document.activeElement)) toggle.focus();
    form.hidden = isHidden;
    setText(toggle, this.user ? `Sign out ${visible(this.user, 24)}` : "Sign in");
  }
}
