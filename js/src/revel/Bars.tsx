// A row's columns or a text's words, with the bars of all methods side by side.
// The largest come first, by the methods that do not lose.
import { useState } from "preact/hooks";
import { digitsFor, signed } from "../shared/format";
import type { ShownFeatures } from "../shared/protocol";
import { type Marks, within } from "./Features";
import { type Labelled, MethodName } from "./methods";

const COLUMNS = 12;
const WORDS = 7;

export interface MethodMarks extends Labelled {
  marks: Marks;
}

function Cell({
  marks: { heat, scale = 1, off, opposed },
  feature,
  fill,
}: {
  marks: Marks;
  feature: number;
  fill?: string;
}) {
  if (!heat) return <span class="ics-name">{off?.includes(feature) && `removed${fill ? `: ${fill}` : ""}`}</span>;
  const share = heat[feature];
  return (
    <span class={`ics-weight ${opposed?.includes(feature) ? "ics-opposed" : ""}`}>
      <span>
        <i
          class={share > 0 ? "ics-up" : "ics-down"}
          style={{ left: `${50 + 50 * Math.min(0, share)}%`, width: `${50 * Math.abs(share)}%` }}
        />
      </span>
      <data value={share * scale}>{signed(share * scale, digitsFor([scale]))}</data>
    </span>
  );
}

export function Bars({ drawing, maps, atFill }: { drawing: ShownFeatures; maps: MethodMarks[]; atFill: number[] }) {
  const [all, showAll] = useState(false);
  const { columns, words = [], first, count } = drawing;
  const rows = columns ?? words.map((word) => [word]);
  const own = maps.map((map) => ({ ...map, marks: within(map.marks, first, count) }));
  const leading = own.filter(({ method }) => method.standing !== "loses");
  const ranking = leading.length && leading[0].marks.heat ? leading : own;
  const sizes = rows.map((_, i) =>
    ranking.reduce((sum, { marks: { heat, off } }) => sum + Math.abs(heat?.[i] ?? Number(off?.includes(i))), 0),
  );
  const order = [...rows.keys()].sort((a, b) => sizes[b] - sizes[a]);
  const most = columns ? COLUMNS : WORDS;
  const isMarked = (i: number) => own.some(({ marks }) => marks.opposed?.includes(i) || marks.off?.includes(i));
  const shown = order.filter((i, place) => all || place < most || (columns && isMarked(i)));
  return (
    <div class={`ics-weights ${own.length > 3 ? "ics-crowded" : ""}`}>
      <table style={{ "--methods": own.length }}>
        <thead>
          <tr>
            <th scope="col">{columns ? "Column" : "Word"}</th>
            {own.map((map) => (
              <th key={map.index} scope="col">
                <MethodName {...map} brief={!columns} />
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((i) => {
            const [name, value, fill] = rows[i];
            return (
              <tr key={i}>
                <th scope="row" title={columns ? `${name} = ${value}; when removed, ${fill}` : name}>
                  {name}
                  {columns && <span class="ics-quiet"> = {value}</span>}
                  {atFill.includes(first + i) && <span class="ics-quiet"> (equals its fill)</span>}
                </th>
                {own.map(({ index, method, marks }) => (
                  <td key={index} data-bar={method.label}>
                    <Cell marks={marks} feature={i} fill={fill} />
                  </td>
                ))}
              </tr>
            );
          })}
        </tbody>
      </table>
      {(all || shown.length < order.length) && (
        <button type="button" onClick={() => showAll(!all)}>
          {all
            ? `Show the ${most} largest`
            : `${shown.length} of ${order.length} ${columns ? "columns" : "words"}: show all`}
        </button>
      )}
    </div>
  );
}
