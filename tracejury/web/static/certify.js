// The dialog of `certify`: its goal, what is likely left, and then a batch for people or a run.

import { call, session } from "./api.js";
import { open } from "./dialogs.js";
import { button, h } from "./dom.js";
import { field } from "./forms.js";
import { Plan, RunBar } from "./runs.js";

/** @typedef {{ text: string, certified: boolean, batch: string | null }} Outlook */

/** @param {string} value */
const percent = (value) => h("input", { type: "number", min: 0.1, max: 99.9, step: "any", value });

/** @param {HTMLInputElement} input */
const share = (input) => (input.value ? input.valueAsNumber / 100 : null);

/** @param {(batch?: string) => void} onchanged Called once there is a new batch, or new labels. */
export async function certifyDialog(onchanged) {
  const { chosen: name } = /** @type {{ chosen: string }} */ (session);
  /** @type {{ questions: string[], models: string[] }} */
  const { questions, models } = await call("certify-choices");
  const question = h("select", ...questions.map((each) => new Option(each)));
  const references = [new Option("People", ""), ...models.map((each) => new Option(each))];
  const reference = h("select", ...references);
  const error = percent("5");
  const recall = Object.assign(percent(""), { placeholder: "Optional, for a rare behaviour" });
  const goal = () => ({
    question: question.value,
    error: share(error) ?? 0,
    recall: share(recall),
    model: reference.value || null,
  });

  const plan = new Plan("certify-plan", (/** @type {Outlook} */ { text, certified, batch }) => {
    start.hidden = certified || Boolean(batch && !reference.value);
    return [text, batch && ` The batch ${batch} waits for answers.`];
  });
  const ask = () => {
    start.hidden = true;
    plan.forget();
    plan.ask(goal());
  };
  let hasRun = false;
  const bar = new RunBar((/** @type {{ ended: boolean }} */ { ended }) => {
    hasRun = true;
    if (ended) ask();
  });
  const begin = async () => {
    start.hidden = true;
    try {
      const { batch } = await call("certify", goal());
      if (reference.value) return bar.follow({ started: true });
      dialog.close();
      onchanged(batch);
    } catch (problem) {
      plan.say(h("span.failed", /** @type {Error} */ (problem).message));
    }
  };
  const start = button("main.ready", begin, "Start");

  const form = h(
    "div.fields",
    { onchange: ask },
    questions.length > 1 && field("Question", question),
    field("Most wrong labels (%)", error),
    field("Least recall (%)", recall),
    field("Ask", reference),
  );
  const { element: outlook } = /** @type {Plan & { element: Node }} */ (plan);
  const dialog = open(`Certify the labels of ${name}`, form, outlook, bar.element, start);
  dialog.addEventListener("close", () => hasRun && onchanged());
  ask();
}
