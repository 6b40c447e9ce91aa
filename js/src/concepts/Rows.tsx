import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { cut, fixed, plural, signed } from "../shared/format";
import { Axis, Marks, ROW_HEIGHT, scaleFor } from "./marks";
import type { ConceptItem, ConceptState } from "./protocol";

export type Drawn = "effect" | "ics" | "tcav";

export interface View {
  state: ConceptState;
  /** Absent when the rows show the whole class. */
  item?: ConceptItem;
  drawn: Drawn;
}

const TITLES = { effect: "Effect", ics: "ICS", tcav: "TCAV score" };

function layOut({ state, item, drawn }: View) {
  const lines = state.rows.map((row, i) => {
    if (drawn === "tcav") return { row, score: row.tcav, rest: { origin: 0.5 }, values: [0, 1] };
    const [overall, spread] = drawn === "ics" ? [row.ics, row.spread] : [row.effect, row.effectSpread];
    const score = (drawn === "ics" ? item?.scores : item?.effects)?.[i] ?? overall;
    const values = [score.range, score.chance, score.shape?.range, overall.range, spread, score.control].flatMap(
      (part) => part ?? [],
    );
    return { row, score, rest: { spread, mean: overall.value }, values: [score.value ?? 0, ...values] };
  });
  const written = (value: number | null) => (value === null ? "–" : drawn === "tcav" ? fixed(value) : signed(value));
  return {
    lines: lines.map((line) => ({ ...line, text: written(line.score.value) })),
    x: scaleFor(lines.flatMap(({ values }) => values)),
  };
}

export function Rows({
  view,
  chosen,
  choose,
  framed,
}: {
  view: View;
  chosen: number | null;
  choose(index: number | null): void;
  /** Sets a row among its discovered concept's examples and controls. The axis has no index. */
  framed?(row: ComponentChildren, index?: number): ComponentChildren;
}) {
  const { state, item, drawn } = view;
  const { lines, x } = layOut(view);
  const [pointed, point] = useState<number | null>(null);
  const told = lines[pointed ?? chosen ?? -1]?.score.sentence;
  const all = `all ${plural(state.count, "example")}`;
  const frame = framed ?? ((row) => row);
  const one = !!item && drawn !== "tcav";
  return (
    <div class="ics-rows">
      <div class="ics-key">
        <span>
          <i class="ics-swatch ics-up" /> {TITLES[drawn]} for{" "}
          {one ? "this example" : state.rows.some((row) => row.found) ? "the class" : all}
          {!(one && drawn === "effect") && ", with 95% interval"}
        </span>
        {drawn !== "tcav" && (
          <span>
            <i class="ics-dots">∙∙○∙∙</i> {item && !state.rows.some((row) => row.found) ? all : "each example"} and
            their mean
          </span>
        )}
        {drawn !== "effect" && (
          <span>
            <i class="ics-swatch ics-grey" /> chance
          </span>
        )}
        {lines.some(({ score }) => score.rough) && (
          <span>
            <i class="ics-swatch ics-hollow" /> unadjusted: read its bounds
          </span>
        )}
        {lines.some(({ score }) => typeof score.control === "number") && (
          <span>
            <i class="ics-dots">◇</i> control: as much covered elsewhere
          </span>
        )}
        {lines.length > 5 && !framed && <b>{lines.length} concepts: scroll for all</b>}
      </div>
      <div class={framed ? "ics-framed" : "ics-scroll"}>
        {lines.map(({ row, score, rest, text }, i) =>
          frame(
            <button
              key={row.name}
              type="button"
              class={`ics-row ics-is-${score.verdict}`}
              aria-pressed={chosen === i}
              onClick={() => choose(chosen === i ? null : i)}
              onMouseEnter={() => point(i)}
              onMouseLeave={() => point(null)}
              onFocus={() => point(i)}
              onBlur={() => point(null)}
            >
              <span class="ics-name" title={row.name}>
                {row.name}
              </span>
              <svg height={ROW_HEIGHT} aria-hidden="true">
                <Marks x={x} mark={score} {...rest} />
              </svg>
              <span class="ics-value">{text}</span>
              <span class="ics-verdict">{score.words}</span>
              <span class="ics-reading">
                {one && state.count > 1 && <i>{row.found ? "Overall" : `Over ${all}`}: </i>}
                {row.reading}
              </span>
            </button>,
            i,
          ),
        )}
        {frame(
          <div class="ics-row ics-foot">
            <span />
            <svg height={18} aria-hidden="true">
              <Axis x={x} />
            </svg>
          </div>,
        )}
      </div>
      {drawn === "ics" && <p class="ics-coverage">{(item ?? state).coverage}</p>}
      <p class="ics-meaning" aria-live="polite">
        {told ?? state.guide[drawn]}
      </p>
    </div>
  );
}

/** The same rows as one picture, for export. */
export function RowsChart({ view }: { view: View }) {
  const { state, item, drawn } = view;
  const { lines, x } = layOut(view);
  const bottom = 40 + lines.length * ROW_HEIGHT;
  const subject =
    item && drawn !== "tcav" ? `in the example “${cut(item.name, 30)}”` : `over ${plural(state.count, "example")}`;
  const key = {
    effect: "A bar is how far it falls without the concept. Dots are examples. Hollow bars are only bounded.",
    ics: "Grey is chance, and dots are examples. ICS is a sensitivity, and not the change to expect.",
    tcav: "Grey is chance. The TCAV score says which way, never how much.",
  };
  return (
    <svg class="ics-chart" width={860} height={bottom + 70}>
      <title>Concept scores</title>
      <rect class="ics-ground" width="100%" height="100%" />
      <text class="ics-heading" x={12} y={22}>
        {TITLES[drawn]} for the class “{cut(state.classes[state.target], 30)}”, {subject}
      </text>
      {lines.map(({ row, score, rest, text }, i) => (
        <g key={row.name} transform={`translate(0 ${40 + i * ROW_HEIGHT})`}>
          <text x={12} y={20}>
            {cut(row.name, 22)}
          </text>
          <svg x={170} width={440} height={ROW_HEIGHT} aria-hidden="true">
            <Marks x={x} mark={score} {...rest} />
          </svg>
          <text x={620} y={20}>{`${text}\u2003${score.words}`}</text>
        </g>
      ))}
      <svg x={170} y={bottom} width={440} height={18} aria-hidden="true">
        <Axis x={x} />
      </svg>
      <text x={12} y={bottom + 40}>
        Of the class's {state.quantity}
        {state.layer && `; layer ${cut(state.layer, 40)}, baseline ${state.baseline}`}.
      </text>
      <text x={12} y={bottom + 58}>
        {key[drawn]}
        {drawn === "effect" && state.rows.some((row) => row.found) && " A diamond is the control."}
      </text>
    </svg>
  );
}
