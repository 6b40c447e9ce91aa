import { cut, plural } from "../shared/format";
import { layOut, TITLES, type View } from "./lines";
import { Axis, Marks, ROW_HEIGHT } from "./marks";

const TOP = 58;
const KEYS = {
  effect: "A bar is how much it adds. Grey is chance, or a control. Hollow bars are only bounded.",
  ics: "Grey is chance. ICS is a sensitivity, and not the change to expect.",
  tcav: "Grey is chance. The TCAV score says which way, never how much.",
};

/** The rows as one picture, for export. */
export function RowsChart({ view }: { view: View }) {
  const { state, item, drawn } = view;
  const { lines, x } = layOut(view);
  const ordered = state.rankings[drawn].sections.flatMap(({ rows }) => rows.map((concept) => lines[concept]));
  const bottom = TOP + lines.length * ROW_HEIGHT;
  const beneath = item ? ` Thin bars are for “${cut(item.name, 30)}”.` : " Dots are examples.";
  const found = state.foundIn.length ? `; concepts found at ${cut(state.foundIn.join(", "), 60)}` : "";
  return (
    <svg class="ics-chart" width={860} height={bottom + 52}>
      <title>Concept scores</title>
      <rect class="ics-ground" width="100%" height="100%" />
      <text class="ics-heading" x={12} y={22}>
        {TITLES[drawn]} for the class “{cut(state.classes[state.target], 30)}”, over {plural(state.count, "example")}
      </text>
      <svg x={250} y={TOP - 20} width={380} height={18} aria-hidden="true">
        <Axis x={x} above />
      </svg>
      {ordered.map(({ row, marks, text, ownText }, place) => (
        <g key={row.name} transform={`translate(0 ${TOP + place * ROW_HEIGHT})`}>
          <text x={12} y={16}>
            {cut(row.title, 32)}
          </text>
          {row.title !== row.name && (
            <text class="ics-small" x={12} y={29}>
              {cut(row.name, 32)}
            </text>
          )}
          <svg x={250} width={380} height={ROW_HEIGHT} aria-hidden="true">
            <Marks x={x} {...marks} />
          </svg>
          <text x={636} y={16}>{`${text}\u2003${marks.mark.words}`}</text>
          <text class="ics-small" x={636} y={31}>
            {ownText}
          </text>
        </g>
      ))}
      <text x={12} y={bottom + 22}>
        Of the class's {state.quantity}
        {drawn === "effect" ? found : `; layer ${cut(state.layer, 40)}, baseline ${state.baseline}`}.
      </text>
      <text x={12} y={bottom + 40}>
        {KEYS[drawn]}
        {drawn !== "tcav" && beneath}
      </text>
    </svg>
  );
}
