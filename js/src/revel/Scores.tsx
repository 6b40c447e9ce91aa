import { useState } from "preact/hooks";
import { fixed } from "../shared/format";
import { useGroup } from "../shared/Group";
import type { MethodAdvice } from "../shared/protocol";

/** The table of scores. Its last column is the null of the method that is `highlighted`. */
export function Scores({ advice, highlighted }: { advice: MethodAdvice; highlighted: number }) {
  const { metrics, methods } = advice;
  const [pointed, point] = useState(1);
  const roving = useGroup<HTMLTableSectionElement>();
  const shuffled = methods[highlighted];
  const reasons = methods.flatMap(({ label, missing }) =>
    missing.flatMap((why, i) => (why ? [`${label}, ${metrics[i].label.toLowerCase()}: ${why}.`] : [])),
  );
  return (
    <div class="ics-score-table">
      <div class="ics-scroll">
        <table class="ics-numbers">
          <thead>
            <tr>
              <th scope="col">Metric</th>
              {methods.map(({ label, warned, standing }) => (
                <th key={label} scope="col" title={label} data-standing={standing}>
                  {warned && <span title="See the notes">⚠ </span>}
                  {label}
                  {standing && <small>{standing}</small>}
                </th>
              ))}
              <th
                scope="col"
                class="ics-quiet"
                title={`${shuffled.label} with its weights shuffled among the features`}
              >
                shuffled
                <small>{shuffled.label}</small>
              </th>
            </tr>
          </thead>
          <tbody ref={roving}>
            {metrics.map(({ label: name, hasNull }, i) => (
              <tr key={name} onMouseEnter={() => point(i)}>
                <th scope="row">
                  <button type="button" aria-pressed={pointed === i} onFocus={() => point(i)}>
                    {name}
                  </button>
                </th>
                {methods.map(({ label, mean, low, high, missing }) => (
                  <td key={label} title={missing[i] ?? undefined}>
                    {fixed(mean[i], 3)}
                    {missing[i] && mean[i] !== null && "*"}
                    {low[i] !== null && (
                      <small title="The 95% interval">
                        {fixed(low[i], 3)} to {fixed(high[i], 3)}
                      </small>
                    )}
                  </td>
                ))}
                <td class="ics-quiet">
                  {!hasNull ? (
                    <span title="Shuffling cannot change this metric">the same</span>
                  ) : (
                    fixed(shuffled.chance[i], 3)
                  )}
                </td>
              </tr>
            ))}
            {(["masks", "seconds"] as const).map((cost) => (
              <tr key={cost} class="ics-cost" title="For one explanation, run alone">
                <th scope="row">{cost === "masks" ? "Evaluations" : "Seconds"}</th>
                {methods.map((method) => (
                  <td key={method.label}>{fixed(method[cost], cost === "masks" ? 0 : 2)}</td>
                ))}
                <td />
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <p class="ics-meaning" aria-live="polite">
        <b>{metrics[pointed].label}.</b> {metrics[pointed].help}
      </p>
      {reasons.map((reason) => (
        <p key={reason} class="ics-quiet">
          * {reason}
        </p>
      ))}
      {advice.differences.map((sentence) => (
        <p key={sentence} class="ics-quiet">
          {sentence}
        </p>
      ))}
    </div>
  );
}
