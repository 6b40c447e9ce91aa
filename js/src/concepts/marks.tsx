import { type ScaleLinear, scaleLinear } from "d3-scale";
import { fixed } from "../shared/format";
import type { Score } from "../shared/protocol";

/** To percent of the width, so that nothing needs measuring. */
export type Scale = ScaleLinear<number, number>;
export const ROW_HEIGHT = 34;
const LOWER = 22; // where the part for examples begins

export function scaleFor(values: number[]): Scale {
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  return scaleLinear([low, high > low ? high : 1], [4, 96]).nice();
}

const at = (value: number) => `${value}%`;

function span(x: Scale, from: number, to: number, least = 0.3) {
  const [left, right] = [x(Math.min(from, to)), x(Math.max(from, to))];
  return { x: at(left), width: at(Math.max(least, right - left)) };
}

interface Props {
  x: Scale;
  mark: Score;
  /** Where the bar starts. */
  origin?: number;
  /** Each example's score. */
  spread?: number[];
  /** That of one example, which takes their place. */
  own?: Score;
}

/** What a score is set against: the range of its null, or what its control gives. */
function nullOf({ chance, control }: Score): [number, number] | null {
  return chance ?? (typeof control === "number" ? [0, control] : null);
}

function Bar({
  x,
  mark,
  origin,
  y,
  height,
  kind,
}: Props & { origin: number; y: number; height: number; kind: string }) {
  const { value, range, verdict, rough } = mark;
  if (value === null) return null;
  const middle = y + height / 2;
  return (
    <>
      <rect
        class={`${kind} ics-${verdict} ${value < origin ? "ics-left" : ""} ${rough ? "ics-rough" : ""}`}
        {...span(x, origin, value)}
        y={y}
        height={height}
        rx={1.5}
        data-value={value}
      />
      {range && <line class="ics-ink" x1={at(x(range[0]))} x2={at(x(range[1]))} y1={middle} y2={middle} />}
      {range?.map((end, i) => (
        <line key={i} class="ics-ink" x1={at(x(end))} x2={at(x(end))} y1={y + height / 4} y2={y + 0.75 * height} />
      ))}
    </>
  );
}

/** The null in grey, the class's bar and interval over it, and beneath them all the examples, or one. */
export function Marks({ x, mark, origin = 0, spread, own }: Props) {
  if (mark.value === null) return null;
  const { shape } = mark;
  const step = shape ? (shape.range[1] - shape.range[0]) / shape.heights.length : 0;
  const floor = own ? LOWER - 1 : ROW_HEIGHT - 1;
  const chance = nullOf(mark);
  const ownChance = own && nullOf(own);
  return (
    <g>
      {chance && <rect class="ics-chance" {...span(x, ...chance, 0.8)} y={1} height={floor - 1} />}
      {shape?.heights.map((height, i) => (
        <rect
          key={i}
          class="ics-chance-shape"
          {...span(x, shape.range[0] + i * step, shape.range[0] + (i + 1) * step, 0)}
          y={floor - height * (floor - 1)}
          height={height * (floor - 1)}
        />
      ))}
      {ownChance && <rect class="ics-chance" {...span(x, ...ownChance, 0.8)} y={LOWER} height={ROW_HEIGHT - LOWER} />}
      <line class="ics-zero" x1={at(x(origin))} x2={at(x(origin))} y2={ROW_HEIGHT} />
      <Bar x={x} mark={mark} origin={origin} y={5} height={13} kind="ics-score" />
      {own && <Bar x={x} mark={own} origin={origin} y={LOWER + 3} height={6} kind="ics-own" />}
      {!own &&
        spread?.map((dot, i) => <circle key={i} class="ics-dot" cx={at(x(dot))} cy={24 + ((i * 7) % 5)} r={1.7} />)}
    </g>
  );
}

/** It is 18 pixels high, and stands below its bars unless it is `above` them. */
export function Axis({ x, above }: { x: Scale; above?: boolean }) {
  const rule = above ? 17.5 : 0.5;
  const ticks = x.ticks(4);
  const digits = Math.min(8, Math.max(0, -Math.floor(Math.log10(ticks[1] - ticks[0]) + 1e-9)));
  return (
    <g class="ics-axis">
      <line x1="4%" x2="96%" y1={rule} y2={rule} />
      {ticks.map((tick) => (
        <g key={tick} data-tick={tick}>
          <line x1={at(x(tick))} x2={at(x(tick))} y1={rule} y2={above ? rule - 4 : 4} />
          <text x={at(x(tick))} y={above ? 10 : 15}>
            {fixed(tick, digits)}
          </text>
        </g>
      ))}
    </g>
  );
}
