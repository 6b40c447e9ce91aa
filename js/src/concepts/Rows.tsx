import { useState } from "preact/hooks";
import { cut, fixed, plural, signed } from "../shared/format";
import { Axis, Marks, ROW_HEIGHT, scaleFor } from "./marks";
import type { ConceptItem, ConceptState } from "./protocol";

export interface View {
  state: ConceptState;
  /** Absent when the rows show the whole class. */
  item?: ConceptItem;
  tcav: boolean;
}

function layOut({ state, item, tcav }: View) {
  const lines = state.rows.map((row, i) => {
    const score = tcav ? row.tcav : (item?.scores[i] ?? row.ics);
    const rest = tcav ? { origin: 0.5 } : { spread: row.spread, mean: row.ics.value };
    return { row, score, rest, text: tcav ? fixed(score.value) : signed(score.value) };
  });
  const drawn = lines.flatMap(({ row, score }) => [
    ...score.range,
    ...score.chance,
    ...(score.shape?.range ?? []),
    ...row.ics.range,
    ...row.spread,
  ]);
  return { lines, x: scaleFor(tcav ? [0, 1] : drawn) };
}

export function Rows({
  view,
  chosen,
  choose,
}: {
  view: View;
  chosen: number | null;
  choose(index: number | null): void;
}) {
  const { state, item, tcav } = view;
  const { lines, x } = layOut(view);
  const [pointed, point] = useState<number | null>(null);
  const told = lines[pointed ?? chosen ?? -1];
  const all = `all ${plural(state.count, "example")}`;
  return (
    <div class="ics-rows">
      <div class="ics-key">
        <span>
          <i class="ics-swatch ics-up" /> {item && !tcav ? "this example" : all}, with 95% interval
        </span>
        {!tcav && (
          <span>
            <i class="ics-dots">∙∙○∙∙</i> {item ? all : "each example"} and their mean
          </span>
        )}
        <span>
          <i class="ics-swatch ics-grey" /> chance
        </span>
        {lines.length > 12 && <b>{lines.length} concepts: scroll for all</b>}
      </div>
      <div class="ics-scroll">
        {lines.map(({ row, score, rest, text }, i) => (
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
          </button>
        ))}
        <div class="ics-row ics-foot">
          <span />
          <svg height={18} aria-hidden="true">
            <Axis x={x} />
          </svg>
        </div>
      </div>
      {!tcav && <p class="ics-coverage">{(item ?? state).coverage}</p>}
      <p class="ics-meaning" aria-live="polite">
        {told
          ? told.score.sentence
          : tcav
            ? `The TCAV score is the share of examples whose ${state.quantity} a little more of the concept would raise. It says which way, never how much.`
            : `A bar is how much of the change in ${state.quantity} runs along a concept. Point at a row for its numbers; choose it to see where it is.`}
      </p>
    </div>
  );
}

/** The same rows as one picture, for export. */
export function RowsChart({ view }: { view: View }) {
  const { state, item, tcav } = view;
  const { lines, x } = layOut(view);
  const bottom = 40 + lines.length * ROW_HEIGHT;
  const subject = item && !tcav ? cut(item.name, 30) : plural(state.count, "example");
  return (
    <svg class="ics-chart" width={860} height={bottom + 52}>
      <title>Concept scores</title>
      <rect class="ics-ground" width="100%" height="100%" />
      <text class="ics-heading" x={12} y={22}>
        {tcav ? "TCAV score" : "ICS"} for {cut(state.classes[state.target], 30)}: {subject}; layer{" "}
        {cut(state.layer, 30)}, baseline {state.baseline}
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
        Grey is chance. {tcav ? "" : `Dots are examples. ${(item ?? state).coverage}`}
      </text>
    </svg>
  );
}
