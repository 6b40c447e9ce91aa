import { cut, fixed, type Maybe } from "../shared/format";
import { floorFor, outline, type Point, polar, RADIUS, radial } from "./geometry";
import type { MethodScores, MetricInfo } from "./protocol";

const SHAPES = [
  "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
  "M-3.6-3.6h7.2v7.2h-7.2z",
  "M0-5l5 5l-5 5l-5-5z",
  "M0-5l5 8.5h-10z",
  "M0 5l5-8.5h-10z",
  "M-1.5-5h3v3.5h3.5v3h-3.5v3.5h-3v-3.5h-3.5v-3h3.5z",
];
export const DASHES = ["none", "7 3", "2 2", "9 3 2 3", "4 4", "12 3"];
export const colour = (index: number) => `var(--method-${index % SHAPES.length})`;

/** Methods differ by shape and dash as well as by colour. */
export function Marker({ index, at = [0, 0] }: { index: number; at?: Point }) {
  return <path d={SHAPES[index % SHAPES.length]} transform={`translate(${at})`} style={{ fill: colour(index) }} />;
}

export interface RadarView {
  metrics: MetricInfo[];
  methods: MethodScores[];
  hidden: string[];
  /** The method whose null is drawn. */
  highlighted: number;
  zoomed: boolean;
}

export function floorOf({ methods, hidden, zoomed }: RadarView): number {
  const shown = methods.filter(({ label }) => !hidden.includes(label));
  return floorFor(
    shown.flatMap(({ mean, low, chance }) => [...mean, ...low, ...chance]),
    zoomed,
  );
}

function Web({ view }: { view: RadarView }) {
  const { metrics, methods, hidden, highlighted } = view;
  const floor = floorOf(view);
  const r = radial(floor);
  const points = (values: Maybe[]) =>
    values.map((value, axis) => (value === null ? null : polar(axis, metrics.length, r(value))));
  const rings = [...new Set([floor, ...r.ticks(4), 1])];
  const chance = hidden.includes(methods[highlighted].label) ? [] : points(methods[highlighted].chance);
  const shown = methods.filter(({ label }) => !hidden.includes(label));
  return (
    <g class="ics-web" data-floor={floor}>
      {rings.map((ring) => (
        <path
          key={ring}
          class={ring === 0 && floor < 0 ? "ics-ring ics-nought" : "ics-ring"}
          d={outline(points(metrics.map(() => ring)))}
        />
      ))}
      {metrics.map(({ label: name }, axis) => {
        const [x, y] = polar(axis, metrics.length, RADIUS + 10);
        const anchor = Math.abs(x) < 1 || y > 0 ? "middle" : x > 0 ? "start" : "end";
        const base = y > 0 ? y + 14 : y;
        const gap = shown.some(({ mean }) => mean[axis] === null);
        return (
          <g key={name}>
            <path class="ics-ring" d={`M0 0L${polar(axis, metrics.length, RADIUS)}`} />
            <text x={x} y={gap && axis === 0 ? base - 12 : base} style={{ textAnchor: anchor }}>
              {name}
              {gap && (
                <tspan class="ics-faint" x={x} dy={13}>
                  missing
                </tspan>
              )}
            </text>
          </g>
        );
      })}
      {chance.length > 0 && <path class="ics-shuffled" d={outline(chance)} />}
      {chance.map(
        (point, axis) => point && <circle key={axis} class="ics-shuffled-dot" cx={point[0]} cy={point[1]} r={6.5} />,
      )}
      {methods.map(({ label, mean, low, high }, index) => {
        if (hidden.includes(label)) return null;
        const [from, to] = [points(low), points(high)];
        return (
          <g key={label} data-method={label}>
            {from.map(
              (point, axis) =>
                point && (
                  <path key={axis} class="ics-spread" d={`M${point}L${to[axis]}`} style={{ stroke: colour(index) }} />
                ),
            )}
            <path
              class="ics-polygon"
              d={outline(points(mean))}
              style={{
                stroke: colour(index),
                fill: mean.includes(null) ? "none" : colour(index),
                strokeDasharray: DASHES[index % DASHES.length],
              }}
            />
            {points(mean).map(
              (point, axis) =>
                point && (
                  <g key={axis} data-axis={axis}>
                    <title>{`${label}, ${metrics[axis].label}: ${fixed(mean[axis], 3)}`}</title>
                    <Marker index={index} at={point} />
                  </g>
                ),
            )}
          </g>
        );
      })}
      {rings.map((ring) => (
        <text
          key={ring}
          class="ics-ring-label"
          y={r(ring) * (metrics.length % 2 ? Math.cos(Math.PI / metrics.length) : 1) + 3}
        >
          {`${ring}`.replace("-", "−")}
        </text>
      ))}
    </g>
  );
}

export function scaleNote(floor: number): string {
  if (floor > 0) return `Zoomed: the middle is ${floor}, not 0, so differences look larger.`;
  return floor < 0
    ? `The middle is ${fixed(floor, 1)}; the dark ring is 0. Further out is better.`
    : "From 0 in the middle to 1 at the edge. Further out is better.";
}

export function Radar({ view }: { view: RadarView }) {
  return (
    <svg
      class="ics-radar"
      viewBox="-205 -156 410 296"
      role="img"
      aria-label="Radar of the metrics. The table has the same numbers."
    >
      <Web view={view} />
    </svg>
  );
}

/** The radar with its key, for export. The first of the `lines` is its heading, and the second its settings. */
export function RadarChart({ view, lines: [heading, settings] }: { view: RadarView; lines: string[] }) {
  const grey = `Grey is ${cut(view.methods[view.highlighted].label, 30)} with its weights shuffled: what chance gives.`;
  const caption = [scaleNote(floorOf(view)), grey, ...(settings.match(/\S.{0,84}(?=\s|$)/g) ?? [])];
  const shown = [...view.methods.entries()].filter(([, { label }]) => !view.hidden.includes(label));
  return (
    <svg class="ics-chart" width={640} height={362 + 18 * caption.length}>
      <title>REVEL metrics</title>
      <rect class="ics-ground" width="100%" height="100%" />
      <text class="ics-heading" x={12} y={22}>
        {heading}
      </text>
      <g transform="translate(220 196)">
        <Web view={view} />
      </g>
      {shown.map(([index, { label }], line) => (
        <g key={label} transform={`translate(450 ${66 + 22 * line})`}>
          <Marker index={index} />
          <text x={12} y={4}>
            {cut(label, 24)}
          </text>
        </g>
      ))}
      {caption.map((text, line) => (
        <text key={text} x={12} y={366 + 18 * line}>
          {text}
        </text>
      ))}
    </svg>
  );
}
