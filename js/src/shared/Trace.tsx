// A signal: a lane for each channel, over whatever is laid along its time.
import type { ComponentChildren } from "preact";
import { plural } from "./format";
import type { SignalTrace as Signal } from "./protocol";

/** Both sides of the drawing run from 0 to 100, and it is stretched to its box. */
function path(line: number[], lane: number, lanes: number, scale: number[]): string {
  const [low, high] = [Math.min(...scale), Math.max(...scale)];
  const y = (value: number) => (100 * (lane + 0.92 - 0.84 * (high > low ? (value - low) / (high - low) : 0.5))) / lanes;
  return `M${line.map((value, i) => `${((100 * (i + 0.5)) / line.length).toFixed(2)} ${y(value).toFixed(2)}`).join("L")}`;
}

interface LinesProps {
  trace: Signal;
  /** Another version of the signal. The two share their scales. */
  beside?: Signal;
  class?: string;
}

export function Lines({ trace: { lines, image }, beside, class: kind = "ics-line" }: LinesProps) {
  if (image) return <image class="ics-shades" href={image} width="100" height="100" preserveAspectRatio="none" />;
  return (
    <>
      {lines.map((line, i) => (
        <path key={i} class={kind} d={path(line, i, lines.length, [...line, ...(beside?.lines[i] ?? [])])} />
      ))}
    </>
  );
}

/** Tints from -1 to 1 between `edges`, which are shares of the time. A bar at the top or the bottom tells the sign. */
export function Bands({ values, edges, titles }: { values: number[]; edges: number[]; titles?: string[] }) {
  return (
    <>
      {values.map((value, i) => {
        const place = { x: 100 * edges[i], width: 100 * (edges[i + 1] - edges[i]) };
        const height = 6 * Math.abs(value);
        return (
          <g key={i} class={value > 0 ? "ics-band-up" : "ics-band-down"} data-heat={value}>
            {titles && <title>{titles[i]}</title>}
            <rect {...place} height="100" fill-opacity={0.5 * Math.abs(value)} />
            <rect {...place} y={value > 0 ? 0 : 100 - height} height={height} />
          </g>
        );
      })}
    </>
  );
}

interface Props {
  trace: Signal;
  label: string;
  role?: "img" | "group";
  children?: ComponentChildren;
}

export function Trace({ trace, label, role = "img", children }: Props) {
  const height = trace.image ? 130 : Math.min(260, 90 + 22 * trace.channels);
  return (
    <div class="ics-signal">
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" style={{ height }} role={role} aria-label={label}>
        {children ?? <Lines trace={trace} />}
      </svg>
      <span class="ics-time ics-quiet">
        <span>0</span>
        <span>time{trace.channels > 1 && `, ${plural(trace.channels, "channel")}`}</span>
        <span>{trace.length.toLocaleString("en")}</span>
      </span>
    </div>
  );
}
