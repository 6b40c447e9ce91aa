import { useState } from "preact/hooks";
import { digitsFor, signed } from "../shared/format";

const BARS = 12;

interface Props {
  /** Name, value and fill. */
  columns: string[][];
  heat: number[];
  scale?: number;
  opposed?: number[];
  atFill?: number[];
}

/** A table's row: each column with its value, its bar and its number, largest first. */
export function Bars({ columns, heat, scale = 1, opposed = [], atFill = [] }: Props) {
  const [all, showAll] = useState(false);
  const order = [...columns.keys()].sort((a, b) => Math.abs(heat[b]) - Math.abs(heat[a]));
  const shown = order.filter((i, place) => all || place < BARS || opposed.includes(i));
  const digits = digitsFor([scale]);
  return (
    <>
      <ul class="ics-bars">
        {shown.map((i) => {
          const [name, value, fill] = columns[i];
          const share = heat[i];
          return (
            <li
              key={i}
              class={opposed.includes(i) ? "ics-opposed" : ""}
              title={`${name} = ${value}; when removed, ${fill}`}
            >
              <span>
                {name} <span class="ics-quiet">= {value}</span>
                {atFill.includes(i) && <span class="ics-quiet"> (equals its fill)</span>}
              </span>
              <span class="ics-axis">
                <i
                  class={share > 0 ? "ics-up" : "ics-down"}
                  style={{ left: `${50 + 50 * Math.min(0, share)}%`, width: `${50 * Math.abs(share)}%` }}
                />
              </span>
              <data value={share * scale}>{signed(share * scale, digits)}</data>
            </li>
          );
        })}
      </ul>
      {(all || shown.length < order.length) && (
        <button type="button" class="ics-more" onClick={() => showAll(!all)}>
          {all ? `Show the ${BARS} largest` : `${shown.length} of ${order.length} columns: show all`}
        </button>
      )}
    </>
  );
}
