// The views of tuple spaces: chooses a space, a version and a user, and polls for the pane that is shown.

import { ActivityPane } from "./activity-pane.js";
import { choose, chosen } from "./address.js";
import { byId, setText, typed } from "./dom.js";
import { reason, shortId, visible } from "./format.js";
import { needsToken, Refusal, request, withToken } from "./gateway.js";
import { linkIsDown, linkIsUp } from "./link.js";
import { Login } from "./login.js";
import { Poller } from "./poller.js";
import { TuplesPane } from "./tuples-pane.js";

/** @typedef {(route: string, query?: Record<string, string>, body?: string) => Promise<Response>} Ask */
/** @typedef {{version: string, author: string | null, description: string}} Version */
/** @typedef {{host: string, message: string}} HostRefusal */
/** @typedef {{spaces: {name: string, host: string}[], refusals: HostRefusal[], space: string, versions: Version[], error?: unknown}} Catalogue */

/** A space without a host is only found out by waiting, so this is short. */
const HOST_TIMEOUT = "5s";
const TIMEOUT_MS = 20_000;
const NO_SPACES =
  "There is no space to show. Start one with “rootcast space serve”. A host with rights on lists a space only for a user who may use it.";

export class SpacesView {
  #panes = { tuples: new TuplesPane(() => this.#content.start()), activity: new ActivityPane() };
  /** @type {"tuples" | "activity" | null} */
  #shown = null;
  /** What the panes hold. It is replaced when it changes, so that a late answer is known by it. */
  #place = { space: "", version: "" };
  /** The space and the version that the address last named. */
  #chosen = { space: "", version: "" };
  /** Counts changes of the address and the user, for the same purpose. */
  #generation = 0;
  #login = new Login(() => {
    this.#moveTo("", "");
    this.#restart();
  });

  #catalogue = new Poller(
    async () => ({ generation: this.#generation, catalogue: await this.#survey() }),
    ({ generation, catalogue }) => generation === this.#generation && this.#surveyed(catalogue),
    linkIsDown,
    () => 3000,
  );
  #content = new Poller(
    () => this.#fetch(),
    (apply) => apply(),
    linkIsDown,
    (tookMs) => this.#panes[this.#shown ?? "tuples"].pause(tookMs),
  );

  constructor() {
    const [space, version] = ["space", "version"].map((id) => typed(id, HTMLSelectElement));
    space.addEventListener("change", () => choose({ space: space.value, version: "" }));
    version.addEventListener("change", () => choose({ version: version.value }));
  }

  /** @param {"tuples" | "activity"} name */
  show(name) {
    const [space, version] = [chosen("space"), chosen("version")];
    const isOtherSpace = space !== this.#chosen.space;
    if (isOtherSpace || version !== this.#chosen.version || name !== this.#shown) {
      this.#moveTo(isOtherSpace ? space : this.#place.space, "");
      this.#notify(
        this.#place.space ? `Waiting for the host of ${visible(this.#place.space, 60)}…` : "Looking for spaces…",
      );
    }
    if (isOtherSpace) {
      fill("version", "", new Map());
      setText(byId("space-about"), "");
    }
    [this.#shown, this.#chosen] = [name, { space, version }];
    this.#restart();
  }

  stop() {
    this.#shown = null;
    this.#generation++;
    this.#moveTo("", "");
    this.#catalogue.stop();
    this.#content.stop();
  }

  #restart() {
    this.#generation++;
    this.#content.stop();
    this.#catalogue.start();
  }

  /** @type {Ask} */
  #ask = (route, query = {}, body = undefined) =>
    withToken(() =>
      request(
        `v1/spaces${route}`,
        // Or a mistyped name or password would become a user at every host that does not know the name.
        { ...query, timeout: HOST_TIMEOUT, register: "false" },
        {
          method: body === undefined ? "GET" : "POST",
          body,
          headers: this.#login.header ? { Authorization: this.#login.header } : {},
          signal: AbortSignal.timeout(TIMEOUT_MS),
        },
      ),
    );

  async #survey() {
    /** @type {Catalogue} */
    const found = { spaces: [], refusals: [], space: chosen("space"), versions: [] };
    try {
      const { spaces, refusals = [] } = await (await this.#ask("")).json();
      [found.spaces, found.refusals] = [spaces, refusals];
      // A space that is being looked at stays, whatever is created or lost beside it.
      found.space ||= this.#place.space || (found.spaces[0]?.name ?? "");
      if (found.space) found.versions = (await (await this.#ask("/versions", { space: found.space })).json()).versions;
    } catch (error) {
      found.error = fromHost(error);
    }
    return found;
  }

  /** @param {Catalogue} catalogue */
  #surveyed({ spaces, refusals, space, versions, error }) {
    linkIsUp();
    const refused = refusals.map(({ host, message }) => `Host ${shortId(host)} refused: ${visible(message, 200)}.`);
    setText(byId("space-refusals"), refused.join(" "));
    byId("space-refusals").hidden = refused.length === 0;
    const latest = versions.at(-1)?.version ?? "";
    const version = chosen("version") || latest;
    const names = new Set([...spaces.map(({ name }) => name), space].filter((name) => name !== ""));
    fill("space", space, new Map([...names].map((name) => [name, visible(name, 60)])));
    const numbers = versions.map(({ version }) => /** @type {const} */ ([version, version])).reverse();
    fill("version", chosen("version"), new Map([["", latest ? `latest (${latest})` : ""], ...numbers]));

    const info = versions.find((info) => info.version === version);
    const host = spaces.find(({ name }) => name === space)?.host;
    const facts = [info?.description, info?.author && `by ${info.author}`, host && `hosted by ${shortId(host)}`];
    setText(byId("space-about"), facts.flatMap((fact) => (fact ? [visible(fact, 200)] : [])).join(" · "));

    if (error || space === "") {
      this.#explain(error);
    } else if (space === this.#place.space && version === this.#place.version) {
      this.#content.resume();
    } else {
      this.#moveTo(space, version);
      this.#content.start();
    }
  }

  /**
   * @param {string} space
   * @param {string} version
   */
  #moveTo(space, version) {
    this.#place = { space, version };
    for (const [name, pane] of Object.entries(this.#panes)) {
      byId(`${name}-pane`).hidden = true;
      pane.reset();
    }
  }

  /** Resolves to what shows the answer. */
  async #fetch() {
    const [place, name, generation] = [this.#place, this.#shown ?? "tuples", this.#generation];
    const ifCurrent = (/** @type {() => void} */ apply) => () =>
      place === this.#place && generation === this.#generation && apply();
    try {
      const draw = await this.#panes[name].fetch((route, query, body) =>
        this.#ask(route, { ...place, ...query }, body),
      );
      return ifCurrent(() => {
        linkIsUp();
        byId("space-notice").hidden = true;
        byId(`${name}-pane`).hidden = false;
        this.#login.offer(false);
        draw(place.space, place.version);
      });
    } catch (error) {
      const refusal = fromHost(error);
      return ifCurrent(() => this.#explain(refusal));
    }
  }

  /** @param {string} notice */
  #notify(notice) {
    byId("space-notice").hidden = false;
    setText(byId("space-notice"), notice);
  }

  /** @param {unknown} error */
  #explain(error) {
    const code = error instanceof Refusal ? error.code : "";
    this.#moveTo(this.#place.space, "");
    this.#notify(error ? reason(error) : NO_SPACES);
    this.#login.offer(!error || code.startsWith("user_"));
    // The next survey tries again, but a wrong password costs the host a slow hash each time.
    this.#content.stop();
    if (code === "user_unauthorized" && this.#login.user) this.#catalogue.stop();
  }
}

/**
 * Throws what concerns the gateway, which the masthead tells of.
 * @param {unknown} error
 */
function fromHost(error) {
  if (error instanceof Refusal && error.code !== "" && !needsToken(error)) return error;
  throw error;
}

/**
 * Leaves a list that has not changed alone, as it may be open.
 * @param {string} id
 * @param {string} value
 * @param {Map<string, string>} labels
 */
function fill(id, value, labels) {
  const select = typed(id, HTMLSelectElement);
  const present = [...select.options].map((option) => [option.value, option.textContent]);
  if (JSON.stringify(present) !== JSON.stringify([...labels])) {
    select.replaceChildren(...[...labels].map(([value, label]) => new Option(label, value)));
  }
  if (select.value !== value) select.value = value;
}
