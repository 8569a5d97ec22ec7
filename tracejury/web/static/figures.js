// The Overview's figures: each question's corrected rate, and how far to trust each judge.

import { amend } from "./address.js";
import { attempt, call, session } from "./api.js";
import { button, count, fill, h } from "./dom.js";
import { switchOn } from "./filters.js";

const WITHHELD =
  "The figures are hidden while a batch awaits your blind answers, since they could sway you. If you show them, any later change to one of your answers is not blind.";
const TABLES =
  "These counts are unweighted, so hard traces are over-represented. Click a number to read them.";

const PEOPLE = "reference";

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const decimal = (number) => number.toFixed(2);

/** A value with its 95% interval, which one that is exact has no need of. */
function estimate({ value, low, high }, form = percent) {
  if (value === null) return h("span.note", "undefined");
  return [h("b", form(value)), high - low > 1e-12 && h("small", ` ${form(low)} to ${form(high)}`)];
}

/** Those that the interval allows for, and that are not in n. */
const sizeOf = ({ n, unsure, failed }) =>
  [`n = ${n.toLocaleString()}`, unsure && `${unsure} undecided`, failed && `${failed} failed`]
    .filter(Boolean)
    .join(", ");

const worthOf = ({ answers, uniform }) =>
  h(
    "p.note.worth",
    `The review of ${count(answers, "trace")} is worth a uniform sample of about ${uniform.toLocaleString()}.`,
  );

export class Figures {
  constructor(go, onstep) {
    Object.assign(this, { go, onstep, element: h("div.column") });
  }

  /** They may take seconds, so the rest of the page does not wait for them. */
  async load(reference, references, insist = false) {
    const loading = (this.loading = {});
    Object.assign(this, { reference, references, insist });
    fill(this.element, h("p.note", "Measuring…")).ariaBusy = "true";
    const reply = await call("figures", { reference: reference || null, insist }).catch(
      (error) => ({
        problem: error.message,
      }),
    );
    if (loading !== this.loading) return;
    if (reply.next) this.onstep(reply.next);
    this.rater = reply.next ? reply.rater : reference === PEOPLE ? null : reference;
    const anyway = button(
      "plain",
      () => this.load(reference, references, true),
      "Show the figures",
    );
    const content = reply.withheld
      ? h("section.card", h("p.note", WITHHELD), h("div.actions", anyway))
      : [this.against(reply), reply.problem ? h("p.note", reply.problem) : this.all(reply)];
    fill(this.element, content).ariaBusy = "false";
  }

  against({ model_labelled }) {
    const names = new Set([this.references, this.rater || []].flat());
    const onchange = ({ target }) => {
      amend({ reference: target.value });
      this.load(target.value, this.references, this.insist);
    };
    const menu = h(
      "select",
      { onchange },
      new Option("people's blind answers", PEOPLE),
      [...names].map((name) => new Option(name, name, false, name === this.rater)),
    );
    return h(
      "div.against",
      h("label", "Measured against ", menu),
      model_labelled && h("b.open", "model-labelled"),
      h("small", "Ranges are 95% intervals for these traces; no range means exact."),
    );
  }

  all(reply) {
    const { rates, answers, tables, positive, worth } = reply;
    const notes = [...reply.notes, ...(tables.length ? [TABLES] : [])];
    const cards = session.questions.map((question) => {
      const own = (rows) => rows.filter((row) => row.question === question.name);
      const table = (grade) => own(tables).find((each) => each.judge === grade.judge);
      const judges = own(answers).flatMap((answer) => answer.judges);
      return (
        own(rates).length > 0 &&
        h(
          `section.card.question.hue-${question.hue}`,
          h("h3", question.family ? `${question.whole.title}: ${question.title}` : question.ask),
          this.rates(question, own(rates), positive[question.name]),
          own(worth).map(worthOf),
          judges.map((grade) => this.judge(grade, table(grade), positive[question.name])),
          own(answers).map(({ ranking }) => ranking && h("p.ranking", ranking)),
        )
      );
    });
    return [
      cards,
      notes.length > 0 &&
        h(
          "ul.note",
          notes.map((note) => h("li", note)),
        ),
    ];
  }

  /** A score has a mean, and a category a share for each label. */
  rates(question, rows, positive) {
    const { kind, labels } = question;
    const [least, most] = kind === "score" ? [labels[0][0], labels.at(-1)[0]].map(Number) : [0, 1];
    const groups = [...new Set(rows.map((row) => row.label))];
    const title = (label) =>
      kind === "score"
        ? `Mean, from ${least} to ${most}`
        : `Share of ${label ?? (question.family ? question.title : positive.join(" or "))}`;
    const line = (row) => {
      const corrected = row.source === "corrected";
      const name = corrected ? h("b", `Corrected by ${this.rater || "review"}`) : row.source;
      if (row.rate.value === null)
        return h(
          "tr",
          h("td", name),
          h("td.note", { colSpan: 3 }, `No estimate: ${row.rate.reason}.`),
        );
      return h(
        `tr.${corrected ? "corrected" : ""}`,
        h("td", name),
        h("td", estimate(row.rate, kind === "score" ? decimal : percent)),
        h("td.plot", plot(row.rate, least, most)),
        h(
          "td",
          h("small", sizeOf(row), row.unlabelled > 0 && ` of ${row.traces.toLocaleString()}`),
        ),
      );
    };
    return h(
      "table.rates",
      groups.map((label) => [
        h("tr", h("th", { colSpan: 4 }, title(label))),
        rows.filter((row) => row.label === label).map(line),
      ]),
    );
  }

  judge({ judge, grade, text, n, basis, population }, table, positive) {
    return h(
      "div.judge",
      h(
        "div",
        h("p", h("b.grade", `${judge}: ${grade}.`), ` ${text}`),
        n > 0 &&
          h(
            "small",
            `n = ${n.toLocaleString()}`,
            basis === "weighted" && `, weighted to represent ${count(population, "trace")}`,
          ),
      ),
      n > 0 && table && this.confusion(table, positive),
    );
  }

  /** In numbers of traces, without weights. Labels that nobody gave are left out of a long scale. */
  confusion({ question, judge, labels, counts }, positive) {
    const used = labels
      .map((_, at) => at)
      .filter(
        (at) => labels.length < 6 || counts.some((row, other) => row[at] || counts[at][other]),
      );
    const cell = (row, column) => {
      const [said, truth, number] = [labels[row], labels[column], counts[row][column]];
      const place = { view: "browse", question, judge, said, truth, reference: this.reference };
      const opens = button("quiet", () => this.openCell(place), number.toLocaleString());
      opens.ariaLabel = `${judge} said ${said}, the reference ${truth}: ${count(number, "trace")}`;
      const near = positive.length > 0 && positive.includes(said) === positive.includes(truth);
      return h(
        `td.${row === column ? "same" : near ? "near" : "other"}`,
        number ? opens : h("span.note", "0"),
      );
    };
    const reference = h("small", `${this.rater || "People"} said`);
    return h(
      "div.scrolls",
      h(
        "table.confusion",
        h("tr", h("td"), h("th", { colSpan: used.length }, reference)),
        h(
          "tr",
          h("th", h("small", `${judge} said`)),
          used.map((at) => h("th", labels[at])),
        ),
        used.map((row) =>
          h(
            "tr",
            h("th", labels[row]),
            used.map((column) => cell(row, column)),
          ),
        ),
      ),
    );
  }

  /** People answered traces that were drawn, so a cell has little to show without those. */
  async openCell(place) {
    if (session.batch && !this.rater && !(await switchOn("drawn"))) return;
    attempt(() => this.go(place, { insist: true }));
  }
}

function plot({ value, low, high }, least, most) {
  const at = (number) => `${(100 * (number - least)) / (most - least)}%`;
  const [range, point] = [h("i.range"), h("i.point")];
  Object.assign(range.style, { left: at(low), right: `calc(100% - ${at(high)})` });
  point.style.left = at(value);
  return h("div", { ariaHidden: "true" }, range, point);
}
