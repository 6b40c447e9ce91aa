import { cut, fixed, type Maybe } from "../shared/format";
import type { MethodScores, MetricInfo } from "../shared/protocol";
import { floorFor, HUB, outline, polar, RADIUS, radial } from "./geometry";
import { colour, dash, Marker, onShow } from "./methods";

const APART = 4;

export interface RadarView {
  metrics: MetricInfo[];
  methods: MethodScores[];
  hidden: string[];
  /** The method whose null is drawn. */
  highlighted: number;
  zoomed: boolean;
}

/** For each spoke, the value at the hub. Zoomed, each has its own. */
function floorsOf({ metrics, methods, hidden, zoomed }: RadarView): number[] {
  const shown = onShow(methods, hidden).map(({ method }) => method);
  const common = floorFor(
    shown.flatMap(({ mean }) => mean),
    false,
  );
  const own = (axis: number) =>
    floorFor(
      shown.map(({ mean }) => mean[axis]),
      true,
    );
  return metrics.map((_, axis) => (zoomed ? own(axis) : common));
}

/** What stands under a metric's name. */
function spokeNote({ methods, hidden, zoomed }: RadarView, axis: number, floor: number): string | null {
  const shown = onShow(methods, hidden);
  const lacking = shown.filter(({ method }) => method.mean[axis] === null);
  if (lacking.length === shown.length) return shown.length ? "missing" : null;
  const notes = [
    zoomed && `from ${floor}`.replace("-", "−"),
    lacking.length > 0 && `none for ${lacking.length > 1 ? lacking.length : cut(lacking[0].method.label, 9)}`,
  ];
  return notes.filter(Boolean).join(", ") || null;
}

function Spoke({ view, axis, floor }: { view: RadarView; axis: number; floor: number }) {
  const { metrics } = view;
  const [x, y] = polar(axis, metrics.length, RADIUS + 10);
  const anchor = Math.abs(x) < 1 || y > 0 ? "middle" : x > 0 ? "start" : "end";
  const note = spokeNote(view, axis, floor);
  const base = y > 0 ? y + 16 : y - (note && axis === 0 ? 16 : 0);
  return (
    <g>
      <title>{metrics[axis].help}</title>
      <path class="ics-ring" d={`M${polar(axis, metrics.length, HUB)}L${polar(axis, metrics.length, RADIUS)}`} />
      <text x={x} y={base} style={{ textAnchor: anchor }}>
        {metrics[axis].label}
        {note && (
          <tspan class="ics-spoke-note" x={x} dy={16}>
            {note}
          </tspan>
        )}
      </text>
    </g>
  );
}

function Web({ view }: { view: RadarView }) {
  const { metrics, methods, hidden, highlighted, zoomed } = view;
  const floors = floorsOf(view);
  const around = (distance: number) => outline(metrics.map((_, axis) => polar(axis, metrics.length, distance)));
  const points = (values: Maybe[]) =>
    values.map((value, axis) =>
      value === null ? null : polar(axis, metrics.length, radial(floors[axis]).clamp(true)(value)),
    );
  const floor = zoomed ? 0 : floors[0];
  const rings = [...new Set([floor, 0, 0.5, 1])];
  const r = radial(floor);
  const chance = hidden.includes(methods[highlighted].label) ? [] : methods[highlighted].chance;
  return (
    <g class="ics-web" data-floors={floors.join(" ")}>
      {rings.map((ring) => (
        <path key={ring} class={ring === 0 && floor < 0 ? "ics-ring ics-nought" : "ics-ring"} d={around(r(ring))} />
      ))}
      {metrics.map(({ label }, axis) => (
        <Spoke key={label} view={view} axis={axis} floor={floors[axis]} />
      ))}
      {points(chance).map(
        (point, axis) =>
          point && (
            <circle
              key={axis}
              class={(chance[axis] ?? 0) < floors[axis] ? "ics-shuffled ics-below-scale" : "ics-shuffled"}
              cx={point[0]}
              cy={point[1]}
              r={7}
            >
              <title>{`Chance, ${metrics[axis].label}: ${fixed(chance[axis], 3)}`}</title>
            </circle>
          ),
      )}
      {onShow(methods, hidden).map(({ index, method: { label, mean, low, high, standing } }, place, shown) => {
        const [from, to] = [points(low), points(high)];
        // Intervals stand side by side, since one over another would hide it or mix to grey.
        const aside = (axis: number) =>
          polar(axis + metrics.length / 4, metrics.length, APART * (place - (shown.length - 1) / 2));
        const fill = standing === "preferred" && !mean.includes(null) ? colour(index) : "none";
        return (
          <g key={label} data-method={label}>
            {from.map(
              (point, axis) =>
                point && (
                  <path
                    key={axis}
                    class="ics-spread"
                    transform={`translate(${aside(axis)})`}
                    d={`M${point}L${to[axis]}`}
                    style={{ stroke: colour(index) }}
                  />
                ),
            )}
            <path
              class="ics-polygon"
              d={outline(points(mean))}
              style={{ stroke: colour(index), fill, strokeDasharray: dash(index) }}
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
      {(zoomed ? [1] : rings).map((ring) => (
        <text
          key={ring}
          class="ics-ring-label"
          y={r(ring) * (metrics.length % 2 ? Math.cos(Math.PI / metrics.length) : 1) + 4}
        >
          {`${ring}`.replace("-", "−")}
        </text>
      ))}
    </g>
  );
}

export function scaleNote(view: RadarView): string {
  if (view.zoomed) return "Zoomed: each spoke has its own start, so differences look larger.";
  return floorsOf(view)[0] < 0 ? "Further out is better. The dark ring is 0." : "Further out is better.";
}

export function Radar({ view }: { view: RadarView }) {
  return (
    <svg
      class="ics-radar"
      viewBox="-218 -162 416 306"
      role="img"
      aria-label="Radar of the metrics. The advice above it sums them up."
    >
      <Web view={view} />
    </svg>
  );
}

/** The radar with its key, for export. The first of the `lines` is its heading, and the second its settings. */
export function RadarChart({ view, lines: [heading, settings] }: { view: RadarView; lines: string[] }) {
  const grey = `Grey is ${cut(view.methods[view.highlighted].label, 30)} with its weights shuffled: what chance gives.`;
  const caption = [scaleNote(view), grey, ...(settings.match(/\S.{0,84}(?=\s|$)/g) ?? [])];
  const shown = onShow(view.methods, view.hidden);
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
      {shown.map(({ index, method: { label } }, line) => (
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
