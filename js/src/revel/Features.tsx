// An example's features, whatever they are: tinted by importance, switched off, or both.
import { Word } from "../shared/controls";
import { useUnique } from "../shared/hooks";
import type { ShownFeatures } from "./protocol";

const BARS = 12;

interface Props {
  drawing: ShownFeatures;
  label: string;
  heat?: number[];
  off?: number[];
  /** Makes each feature a switch. */
  toggle?(feature: number): void;
}

function Picture({ drawing: { picture, fill, regions = [] }, label, heat, off = [], toggle }: Props) {
  const clip = useUnique();
  const { width = 1, height = 1 } = picture ?? {};
  const size = Math.min(width / 11, width / Math.sqrt(regions.length) / 1.5);

  function press(event: KeyboardEvent, feature: number) {
    const across = Math.round(Math.sqrt(regions.length));
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    if (step)
      ((event.currentTarget as Element).parentNode?.children[feature + step] as SVGElement | undefined)?.focus();
    else if (event.key === " " || event.key === "Enter") toggle?.(feature);
    else return;
    event.preventDefault();
  }

  return (
    <svg
      class={`ics-features ${width < 100 ? "ics-coarse" : ""}`}
      viewBox={`0 0 ${width} ${height}`}
      role={toggle ? "group" : "img"}
      aria-label={label}
    >
      <image class={heat ? "ics-muted" : ""} href={picture?.image} width={width} height={height} />
      {off.length > 0 && (
        <>
          <clipPath id={clip}>
            <path clip-rule="evenodd" d={off.map((feature) => regions[feature].path).join("")} />
          </clipPath>
          <image href={fill?.image} width={width} height={height} clip-path={`url(#${clip})`} />
        </>
      )}
      {heat?.map((value, i) => (
        <path
          key={i}
          d={regions[i].path}
          class={value > 0 ? "ics-for" : "ics-against"}
          fill-opacity={0.8 * Math.abs(value)}
          data-heat={value}
        />
      ))}
      {heat?.map(
        (value, i) =>
          Math.abs(value) > 0.3 && (
            <text key={i} x={regions[i].centre[0]} y={regions[i].centre[1]} font-size={size}>
              {value > 0 ? "+" : "−"}
            </text>
          ),
      )}
      {toggle && (
        <g>
          {regions.map(({ path }, i) => (
            <path
              key={i}
              class="ics-region"
              d={path}
              role="switch"
              tabindex={i ? -1 : 0}
              aria-label={`Feature ${i}`}
              aria-checked={!off.includes(i)}
              onClick={() => toggle(i)}
              onKeyDown={(event) => press(event, i)}
            />
          ))}
        </g>
      )}
    </svg>
  );
}

function Bars({ columns, heat }: { columns: string[][]; heat: number[] }) {
  const largest = [...heat.keys()].sort((a, b) => Math.abs(heat[b]) - Math.abs(heat[a])).slice(0, BARS);
  return (
    <ul class="ics-bars">
      {largest.map((i) => (
        <li key={i} title={`${columns[i][0]} = ${columns[i][1]}: ${heat[i].toFixed(2)}`}>
          <span class="ics-name">{columns[i][0]}</span>
          <span role="img" aria-label={heat[i].toFixed(2)}>
            <i
              class={heat[i] > 0 ? "ics-up" : "ics-down"}
              style={{ left: `${50 + 50 * Math.min(0, heat[i])}%`, width: `${50 * Math.abs(heat[i])}%` }}
            />
          </span>
        </li>
      ))}
    </ul>
  );
}

export function Features(props: Props) {
  const { drawing, heat, off = [], toggle } = props;
  if (drawing.picture) return <Picture {...props} />;
  if (drawing.columns && heat) return <Bars columns={drawing.columns} heat={heat} />;
  const names =
    drawing.words ??
    drawing.columns?.map(([name, value, fill], i) => `${name}: ${off.includes(i) ? `${value} → ${fill}` : value}`) ??
    [];
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
    <div class={`ics-text ${drawing.columns ? "ics-columns" : ""}`} tabIndex={0}>
      {names.map((name, i) => {
        if (toggle) {
          return (
            <button key={i} type="button" role="switch" aria-checked={!off.includes(i)} onClick={() => toggle(i)}>
              {name}
            </button>
          );
        }
        if (drawing.columns) return off.includes(i) && <div key={i}>{name}</div>;
        return (
          <Word key={i} value={heat?.[i] ?? 0}>
            {off.includes(i) ? <s>{name}</s> : name}
          </Word>
        );
      })}
    </div>
  );
}
