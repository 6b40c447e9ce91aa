// A sweep: each method's robustness against what it costs.
import { scaleLinear, scaleLog } from "d3-scale";
import { cut, fixed } from "../shared/format";
import { useGroup } from "../shared/Group";
import { floorFor } from "./geometry";
import { colour, dash, Marker, onShow } from "./methods";
import type { Sweep } from "./protocol";
import type { RadarView } from "./Radar";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [460, 250, 48, 450, 12, 205];

interface Props {
  sweep: Sweep;
  view: RadarView;
}

function Plot({ sweep: { points, byBudget, shown }, view }: Props) {
  const methods = onShow(view.methods, view.hidden);
  const span = [LEFT + 35, RIGHT - 35];
  const budgets = scaleLog([points[0].evaluations, points[points.length - 1].evaluations], span);
  const xs = points.map((point, i) =>
    byBudget ? budgets(point.evaluations) : scaleLinear([0, points.length - 1], span)(i),
  );
  const lows = points.flatMap(({ low, robustness }) => methods.flatMap(({ index: m }) => [low[m], robustness[m]]));
  const y = scaleLinear([floorFor(lows, true), 1], [BOTTOM, TOP]);
  return (
    <g>
      {y.ticks(4).map((tick) => (
        <g key={tick}>
          <path class="ics-ring" d={`M${LEFT} ${y(tick)}H${RIGHT}`} />
          <text x={LEFT - 5} y={y(tick) + 4} style={{ textAnchor: "end" }}>
            {y.tickFormat(4)(tick)}
          </text>
        </g>
      ))}
      {points.map(({ name, label }, i) => (
        <g key={name}>
          {name === shown && <path class="ics-chosen" d={`M${xs[i]} ${TOP}V${BOTTOM}`} />}
          <text x={xs[i]} y={BOTTOM + 18} style={{ textAnchor: "middle" }}>
            {cut(label, Math.floor(64 / points.length))}
          </text>
        </g>
      ))}
      <text x={(LEFT + RIGHT) / 2} y={HEIGHT - 6} style={{ textAnchor: "middle" }}>
        {byBudget ? "Evaluations for one explanation" : "Features"}
      </text>
      <text transform={`translate(11 ${(TOP + BOTTOM) / 2}) rotate(-90)`} style={{ textAnchor: "middle" }}>
        Robustness
      </text>
      {methods.map(({ index: m, method: { label } }) => {
        const known = points.flatMap(({ robustness, low, high }, i) => {
          const [mean, from, to] = [robustness[m], low[m], high[m]];
          return mean === null ? [] : [{ x: xs[i], y: y(mean), from: y(from ?? mean), to: y(to ?? mean) }];
        });
        const style = { stroke: colour(m), fill: "none", strokeDasharray: dash(m) };
        return (
          <g key={label} data-curve={label}>
            <polyline class="ics-polygon" points={known.map(({ x, y }) => `${x},${y}`).join(" ")} style={style} />
            {known.map(({ x, y, from, to }, i) => (
              <g key={i}>
                <path class="ics-spread" d={`M${x} ${from}V${to}`} style={{ stroke: colour(m) }} />
                <Marker index={m} at={[x, y]} />
              </g>
            ))}
          </g>
        );
      })}
    </g>
  );
}

export function Curve({ sweep, view, choose }: Props & { choose(name: string): void }) {
  const methods = onShow(view.methods, view.hidden);
  return (
    <section class="ics-sweep" aria-label="Robustness against cost">
      <p class="ics-budget-advice">
        <b>How many evaluations?</b> {sweep.advice}
      </p>
      <div class="ics-sweep-sides">
        <svg
          class="ics-curve"
          viewBox={`0 0 ${WIDTH} ${HEIGHT}`}
          role="img"
          aria-label="Robustness at each setting. The table has the same numbers."
        >
          <Plot sweep={sweep} view={view} />
        </svg>
        <div class="ics-scroll">
          <table class="ics-numbers">
            <thead>
              <tr>
                <th scope="col">{sweep.byBudget ? "Evaluations" : "Features"}</th>
                {methods.map(({ index: m, method: { label } }) => (
                  <th key={label} scope="col" title={label}>
                    <svg width={12} height={12} viewBox="-6 -6 12 12" aria-hidden="true">
                      <Marker index={m} />
                    </svg>{" "}
                    {label}
                  </th>
                ))}
              </tr>
            </thead>
            <tbody ref={useGroup<HTMLTableSectionElement>()}>
              {sweep.points.map(({ name, label, robustness, seconds }) => (
                <tr key={name}>
                  <th scope="row">
                    <button type="button" aria-pressed={name === sweep.shown} onClick={() => choose(name)}>
                      {label}
                    </button>
                  </th>
                  {methods.map(({ index: m }) => (
                    <td key={m}>
                      {fixed(robustness[m], 3)}
                      <small>{fixed(seconds[m], 3)} s</small>
                    </td>
                  ))}
                </tr>
              ))}
            </tbody>
          </table>
          <p class="ics-quiet">
            Robustness over all examples, and the time for one explanation. Choose a row to see it below.
          </p>
        </div>
      </div>
    </section>
  );
}

/** The curve with its key, for export. */
export function CurveChart({ sweep, view }: Props) {
  return (
    <svg class="ics-chart" width={WIDTH + 200} height={Math.max(HEIGHT, 40 + 22 * view.methods.length)}>
      <title>Robustness against cost</title>
      <rect class="ics-ground" width="100%" height="100%" />
      <Plot sweep={{ ...sweep, shown: "" }} view={view} />
      {onShow(view.methods, view.hidden).map(({ index: m, method: { label } }, line) => (
        <g key={label} transform={`translate(${WIDTH + 10} ${24 + 22 * line})`}>
          <Marker index={m} />
          <text x={12} y={4}>
            {cut(label, 24)}
          </text>
        </g>
      ))}
    </svg>
  );
}
