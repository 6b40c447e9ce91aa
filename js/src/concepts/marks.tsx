import { type ScaleLinear, scaleLinear } from "d3-scale";
import { fixed } from "../shared/format";
import type { Score } from "./protocol";

/** To percent of the width, so that nothing needs measuring. */
export type Scale = ScaleLinear<number, number>;
export const ROW_HEIGHT = 34;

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
  spread?: number[];
  mean?: number | null;
}

/** The null in grey, the score's bar and interval over it, and all examples beneath. */
export function Marks({ x, mark, origin = 0, spread, mean }: Props) {
  const { shape, range, chance, value } = mark;
  if (value === null) return null;
  const step = shape ? (shape.range[1] - shape.range[0]) / shape.heights.length : 0;
  return (
    <g>
      {chance && <rect class="ics-chance" {...span(x, ...chance, 0.6)} y={1} height={ROW_HEIGHT - 2} />}
      {shape?.heights.map((height, i) => (
        <rect
          key={i}
          class="ics-chance-shape"
          {...span(x, shape.range[0] + i * step, shape.range[0] + (i + 1) * step, 0)}
          y={ROW_HEIGHT - 1 - height * (ROW_HEIGHT - 2)}
          height={height * (ROW_HEIGHT - 2)}
        />
      ))}
      <line class="ics-zero" x1={at(x(origin))} x2={at(x(origin))} y2={ROW_HEIGHT} />
      <rect
        class={`ics-score ics-${mark.verdict} ${mark.rough ? "ics-rough" : ""}`}
        {...span(x, origin, value)}
        y={6}
        height={13}
        rx={1.5}
        data-value={value}
      />
      {range && <line class="ics-ink" x1={at(x(range[0]))} x2={at(x(range[1]))} y1={12.5} y2={12.5} />}
      {range?.map((end, i) => (
        <line key={i} class="ics-ink" x1={at(x(end))} x2={at(x(end))} y1={9} y2={16} />
      ))}
      {spread?.map((dot, i) => (
        <circle key={i} class="ics-dot" cx={at(x(dot))} cy={25 + ((i * 7) % 5) - 1} r={1.8} />
      ))}
      {typeof mark.control === "number" && (
        <svg x={at(x(mark.control))} y={12.5} overflow="visible" aria-hidden="true">
          <path class="ics-control" d="M0 -5.5L5.5 0L0 5.5L-5.5 0Z" data-control={mark.control} />
        </svg>
      )}
      {typeof mean === "number" && <circle class="ics-mean" cx={at(x(mean))} cy={26} r={4} />}
    </g>
  );
}

export function Axis({ x }: { x: Scale }) {
  const ticks = x.ticks(4);
  const digits = Math.min(8, Math.max(0, -Math.floor(Math.log10(ticks[1] - ticks[0]) + 1e-9)));
  return (
    <g class="ics-axis">
      <line x1="4%" x2="96%" y1={0.5} y2={0.5} />
      {ticks.map((tick) => (
        <g key={tick} data-tick={tick}>
          <line x1={at(x(tick))} x2={at(x(tick))} y2={4} />
          <text x={at(x(tick))} y={15}>
            {fixed(tick, digits)}
          </text>
        </g>
      ))}
    </g>
  );
}
