// Importance by feature over all examples, with a beeswarm for the columns of a table.
import { scaleLinear } from "d3-scale";
import { useState } from "preact/hooks";
import { ClassSelect, SignKey } from "../shared/controls";
import { digitsFor, fixed, signed } from "../shared/format";
import { useAnswer, useKeyed } from "../shared/hooks";
import type { RevelHost } from "./host";
import { colour, type Labelled, MethodName } from "./methods";
import { Places } from "./Places";
import type { FeatureRow } from "./protocol";

/** From an attribution to a percentage of the width. */
type Scale = ReturnType<typeof scaleLinear<number>>;

const shade = (rank: number | null) =>
  rank === null ? "var(--ink)" : `color-mix(in oklab, var(--high) ${Math.round(100 * rank)}%, var(--low))`;

function Swarm({ row, x, host }: { row: FeatureRow; x: Scale; host: RevelHost }) {
  return (
    <div class="ics-swarm">
      <svg role="img" aria-label={`Each example's attribution to ${row.name}`}>
        <line x1={`${x(0)}%`} x2={`${x(0)}%`} y2="100%" />
        {row.dots.map(([example, value, offset, rank, text]) => (
          // biome-ignore lint/a11y/noStaticElementInteractions: the strip below opens the same examples by keyboard
          <circle
            key={example}
            cx={`${x(value)}%`}
            cy={`${50 + 36 * offset}%`}
            r={2.6}
            style={{ fill: shade(rank) }}
            data-dot={example}
            onClick={() => host.select(example)}
          >
            <title>{`${row.name} = ${text}: ${signed(value, digitsFor(x.domain()))}`}</title>
          </circle>
        ))}
      </svg>
      {row.ends && (
        <small title="The categories with the lowest and the highest mean">
          <span class="ics-name">‹ {row.ends[0]}</span>
          <span class="ics-name">{row.ends[1]} ›</span>
        </small>
      )}
    </div>
  );
}

export function Overall({ host, shown }: { host: RevelHost; shown: Labelled[] }) {
  const { state } = host;
  const [target, setTarget] = useKeyed<number | null>(state.classes.length, state.likely[0] ?? null);
  const { value: overview, error } = useAnswer(host, "overall", { of: target });
  const rows = overview?.rows.flat() ?? [];
  const [listing, setListing] = useState(false);
  // With several inputs, the list may hold features that have no place.
  const placed = overview?.places.some(({ name }) => name === null);
  const listed = listing || !placed;
  const sizes = rows.map(({ size }) => size);
  const values = rows.flatMap(({ dots }) => dots.map(([, value]) => value));
  const x = scaleLinear([Math.min(0, ...values), Math.max(0, ...values) || 1e-9], [3, 97]);
  return (
    <section class="ics-stack" aria-label="Importance over all examples">
      <div class="ics-bar">
        <b>Importance over all examples</b>
        {target !== null && (
          <ClassSelect
            classes={state.classes}
            likely={state.likely}
            value={target}
            revision={`${state.key} ${host.link}`}
            allowed={(of) => host.can("overall", { of })}
            onChange={setTarget}
          />
        )}
        {rows.some(({ mean }) => mean !== null) && <SignKey up="speaks for it on average" down="against it" />}
        {values.length > 0 && (
          <span class="ics-key">
            <span>
              A column's value: low <i class="ics-swatch ics-ramp" /> high
            </span>
            <span>
              <i class="ics-swatch ics-no-number" /> no number
            </span>
          </span>
        )}
      </div>
      <div class="ics-panels">
        {overview &&
          shown.map(({ index, method }) => {
            const { label } = method;
            const own = overview.rows[index];
            return (
              <figure key={label} class={`ics-panel ${values.length ? "ics-swarms" : ""}`} data-overall={label}>
                <MethodName index={index} method={method} />
                {overview.places.map((places) => (
                  <Places key={places.name} places={places} method={index} largest={Math.max(...sizes)} />
                ))}
                {listed && (
                  <ul class="ics-ranking">
                    {own.map((row) => (
                      <li key={row.name}>
                        <span>{row.name}</span>
                        <span class="ics-size">
                          <i
                            class={(row.mean ?? 0) < 0 ? "ics-down" : "ics-up"}
                            style={{
                              width: `${(100 * row.size) / (Math.max(...sizes) || 1)}%`,
                              background: row.mean === null ? colour(index) : undefined,
                            }}
                          />
                        </span>
                        <data value={row.size}>
                          {fixed(row.size, digitsFor(sizes))}
                          {row.mean !== null && <span class="ics-quiet"> ({signed(row.mean, digitsFor(sizes))})</span>}
                        </data>
                        {row.dots.length > 0 && <Swarm row={row} x={x} host={host} />}
                      </li>
                    ))}
                    {values.length > 0 && (
                      <li aria-hidden="true">
                        <svg class="ics-ticks" aria-hidden="true">
                          {x.ticks(4).map((tick) => (
                            <text key={tick} x={`${x(tick)}%`} y={12}>
                              {x.tickFormat(4)(tick)}
                            </text>
                          ))}
                        </svg>
                      </li>
                    )}
                  </ul>
                )}
              </figure>
            );
          })}
      </div>
      {placed && (
        <button type="button" class="ics-list-places" aria-expanded={listing} onClick={() => setListing(!listing)}>
          The largest, as a list
        </button>
      )}
      {listed && <p class="ics-quiet">{overview ? overview.captions.join(" ") : (error ?? "Loading…")}</p>}
      {overview && overview.agreement.length > 0 && (
        <ul class="ics-quiet" aria-label="Agreement between the methods">
          {overview.agreement.map((sentence) => (
            <li key={sentence}>{sentence}</li>
          ))}
        </ul>
      )}
    </section>
  );
}
