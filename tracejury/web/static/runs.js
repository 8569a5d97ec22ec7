// Runs of a model on the server: what one would cost, how far it is, and the dialog that judges all.

import { attempt, call } from "./api.js";
import { open } from "./dialogs.js";
import { button, count, fill, h, kbd, refill } from "./dom.js";

const POLL = { try: 100, judge: 400, suggest: 400 }; // milliseconds

export const shortcut = (key) => kbd(`${/Mac/.test(navigator.platform) ? "⌘" : "Ctrl"} ${key}`);

/** In cents, or to two digits where that is finer, as the terminal has it. */
export function dollars(cost) {
  const finer = cost.toLocaleString("en", { maximumSignificantDigits: 2 });
  return `$${/\.\d{3}/.test(finer) ? finer : cost.toFixed(2)}`;
}

export function costOf({ calls, cost, limit: { most, spent } }) {
  const asks = `about ${count(calls, "request")}`;
  if (!calls) return "all replies are cached, so it is free.";
  if (!cost) return `${asks}, free of charge.`;
  const left = Math.max(0, most - spent);
  return [
    `${asks}, for `,
    h("b", dollars(cost)),
    most === null ? "." : `. Left of this server's limit: ${dollars(left)}.`,
    most !== null && cost > left && h("b.open", " The run will pause at the limit."),
  ];
}

/** Menus for what the server offers. They change `chosen`; one with a single option is left out. */
export function settings({ judges, sizes = [], sets, references = [] }, chosen, onchange) {
  const menu = (key, ariaLabel, options) => {
    const choose = ({ target }) => {
      chosen[key] = options[target.selectedIndex][0];
      onchange();
    };
    const each = options.map(
      ([value, text]) => new Option(text, value, false, value === chosen[key]),
    );
    return options.length > 1 && h("select", { ariaLabel, onchange: choose }, each);
  };
  const named = judges.map(({ name, model }) => [name, `${name} (${model.split("/").at(-1)})`]);
  const against = references.map((name) => [name, `Against ${name}`]);
  return [
    menu("judge", "Judge", [[null, "Choose a judge"], ...named]) ||
      h("small", "Add a model to tracejury.toml."),
    menu("size", "How many traces", sizes),
    sets.length > 1 && menu("set", "Set", [[null, "All sets"], ...sets.map((x) => [x, x])]),
    menu("reference", "Reference", [["reference", "Against people"], ...against]),
  ];
}

/** A line with the cost of a run. It asks the server one thing at a time, and skips what is stale. */
export class Plan {
  constructor(route, describe) {
    Object.assign(this, { route, describe, element: h("p.plan.note", { role: "status" }) });
  }

  say(words) {
    this.wanted = this.shown = null;
    this.element.ariaBusy = "false";
    fill(this.element, words);
  }

  forget() {
    this.wanted = null;
  }

  /** Resolves to the plan, which may be a `problem`. */
  ask(message) {
    const wanted = JSON.stringify(message);
    if (wanted === this.wanted && !this.shown?.problem) return this.latest;
    this.wanted = wanted;
    this.element.ariaBusy = "true";
    if (!this.shown) fill(this.element, "Working out the cost…");
    this.latest = Promise.resolve(this.latest).then(async () => {
      if (wanted !== this.wanted) return {};
      const plan = await call(this.route, message).catch((error) => ({ problem: error.message }));
      if (wanted !== this.wanted) return plan;
      this.shown = plan;
      this.element.ariaBusy = "false";
      fill(this.element, plan.problem ? h("span.failed", plan.problem) : this.describe(plan));
      return plan;
    });
    return this.latest;
  }
}

function endingOf({ cancelled, paused, outcome, cost }) {
  const words = [
    cancelled && "Cancelled. The replies so far are kept. ",
    paused && "Paused at the server's limit on spending; restart it with a higher one to go on. ",
    outcome,
  ].filter(Boolean);
  return words.length > 0 && cost > 0 ? [...words, ` Spent: ${dollars(cost)}.`] : words;
}

const problemsOf = ({ error, warnings }) => [
  error && h("p.failed", error),
  warnings.map((warning) => h("p.note", warning)),
];

/** The run that is under way, whoever began it, and those that ended badly until one is dismissed. */
export class RunBar {
  constructor(onprogress) {
    Object.assign(this, { onprogress, words: h("span"), meter: h("progress"), more: h("div") });
    this.cancel = button("small", () => attempt(() => call("run-cancel")), "Cancel");
    const line = h("div.span", this.meter, this.words, this.cancel);
    [this.current, this.earlier] = [h("div", { hidden: true }, line, this.more), h("div")];
    this.element = h("div.run", { hidden: true }, this.earlier, this.current);
  }

  /** A run that has ended well is shown only if it was watched, or just `started`. */
  async follow({ started = false } = {}) {
    const turn = (this.turn = {});
    try {
      for (let watched = started; this.element.isConnected; watched = true) {
        const { run, unresolved } = await call("run");
        if (turn !== this.turn) return;
        const follows = run && (watched || !run.ended);
        if (follows) await this.onprogress(run);
        this.show(follows && !unresolved.some(({ key }) => key === run.key) && run, unresolved);
        if (!follows || run.ended) return;
        await new Promise((resolve) => setTimeout(resolve, POLL[run.kind]));
      }
    } catch (error) {
      this.element.hidden = this.current.hidden = false;
      fill(this.more, h("p.failed", `${error.message} Reload to see how the run went on.`));
    }
  }

  show(run, unresolved) {
    refill(this.earlier, unresolved.map((each) => this.unresolved(each)));
    if (run) this.showCurrent(run);
    this.current.hidden = !run || (run.ended && !(endingOf(run).length || run.warnings.length));
    this.element.hidden = this.current.hidden && !unresolved.length;
    this.element.dataset.ended = !run || run.ended;
  }

  showCurrent(run) {
    const { title, done, total, doing, cost, ended, cancelled } = run;
    const far = total ? `${done.toLocaleString()} of ${total.toLocaleString()}.` : "starting…";
    const state = [cancelled ? "cancelling…" : doing || far, cost > 0 && ` Spent: ${dollars(cost)}.`];
    Object.assign(this.meter, { max: total || 1, value: done, hidden: ended });
    this.cancel.hidden = ended || cancelled;
    fill(this.words, ended ? endingOf(run) : [`${title}: `, state]);
    fill(this.more, problemsOf(run));
  }

  unresolved(run) {
    const dismiss = async () => {
      await call("run-dismiss", { key: run.key });
      this.follow();
    };
    const words = h("span", h("b.open", `${run.title}: `), endingOf(run));
    const element = h(
      "div.unresolved",
      h("div.span", words, button("small", () => attempt(dismiss), "Dismiss")),
      problemsOf(run),
    );
    element.dataset.key = run.key;
    return element;
  }
}

const describe = (plan) => [`${count(plan.traces, "trace")}: `, costOf(plan)];

/** Shows the cost of the run that `route` starts, and starts it on a go-ahead. */
export function costDialog(title, route, message, onstarted) {
  const plan = new Plan(`${route}-plan`, describe);
  const start = starter(plan, route, message, () => {
    dialog.close();
    onstarted();
  });
  const dialog = open(title, plan.element, start);
  plan.ask(message);
}

function starter(plan, route, message, onstarted) {
  const start = async () => {
    if (!plan.shown || plan.shown.problem || plan.element.ariaBusy === "true") return;
    plan.say("Starting…");
    try {
      await call(route, message);
      plan.say("");
      onstarted();
    } catch (error) {
      plan.say(h("span.failed", error.message));
    }
  };
  return button("main.ready", start, "Start");
}

/** A dialog to judge all traces. A run outlasts it, and `onclosed` is called if there was one. */
export async function judgeDialog(name, onclosed) {
  const { judges: models, learned, sets, chosen } = await call("judge-choices", { name });
  const judges = [...models, ...learned];
  const message = { name, judge: chosen.judge, set: null };
  const plan = new Plan("judge-plan", describe);
  const ask = () => (message.judge ? plan.ask(message) : plan.say("The cost is shown first."));
  let judged = false;
  const bar = new RunBar(({ ended }) => {
    judged = true;
    start.hidden = !ended;
    plan.forget();
    if (ended) ask();
  });
  const start = starter(plan, "judge", message, () => bar.follow({ started: true }));
  const menus = h("div.controls", settings({ judges, sets }, message, ask));
  const note = h("small", "You can close this while it runs. What is judged already is skipped.");
  const dialog = open(`Judge all traces under ${name}`, menus, plan.element, bar.element, start);
  dialog.append(h("p", note));
  dialog.addEventListener("close", () => judged && onclosed());
  ask();
  bar.follow();
}
