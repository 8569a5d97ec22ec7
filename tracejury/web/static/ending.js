// What a person sees when their queue is empty: where the batch stands, and what comes next.

import { session } from "./api.js";
import { count, h } from "./dom.js";

function whatNext(deciding, { complete, size, elsewhere }) {
  if (elsewhere?.length) return h("p.open", "Another batch waits for your answers.");
  if (!session.lead)
    return h("p", "Nothing more is needed from you. Tell your lead, and close this page.");
  if (complete < size)
    return h(
      "p",
      `${count(size - complete, "trace")} still ${size - complete === 1 ? "needs" : "need"} an answer. `,
      deciding
        ? "Give some under Review, or invite someone under Overview."
        : "Invite someone under Overview.",
    );
  if (!deciding)
    return h(
      "p",
      "Next, decide where people differ, under Adjudicate. If you were the only reviewer, go to Overview for the figures.",
    );
  return h("p", "Overview has the figures and the export.");
}

export function ending(deciding, progress, justSaved, actions) {
  const { complete, size, mine, waiting, unsaved } = progress;
  return h(
    "div.end",
    h("h1", deciding ? "Nothing to decide" : "Your queue is empty"),
    justSaved && h("p", h("b", `Your ${justSaved.form === "decide" ? "decision" : "answer"} is saved.`)),
    h(
      "p",
      deciding
        ? "Traces appear here once their answers are in and people differ."
        : `You answered ${count(mine, "trace")}.`,
      ` Traces of the batch with all their answers: ${complete} of ${size}.`,
    ),
    waiting > 0 &&
      h(
        "p",
        `${waiting} cannot be asked now: they have no text, or await a blind answer in another batch.`,
      ),
    unsaved.length > 0
      ? h(
          "p.open",
          `Your changes to ${count(unsaved.length, "trace")} are not saved. See My answers.`,
        )
      : whatNext(deciding, progress),
    h("div.actions", actions),
  );
}
