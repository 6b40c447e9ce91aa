// An example's features, whatever they are: tinted by importance, switched off, or both.
import { Word } from "../shared/controls";
import { useUnique } from "../shared/hooks";
import { imageOf, SliceSlider, sliceOf } from "../shared/Slices";
import { Bands, Lines, Trace } from "../shared/Trace";
import type { ShownFeatures } from "./protocol";

const BARS = 12;

interface Common {
  label: string;
  heat?: number[];
  off?: number[];
  /** Makes each feature a switch. */
  toggle?(feature: number): void;
  /** All panels show the same slice of a volume. */
  slice: number | null;
  setSlice(to: number): void;
}

/** For one input, whose features are numbered from 0. */
interface Props extends Common {
  drawing: ShownFeatures;
}

interface SwitchesProps extends Pick<Common, "off" | "toggle"> {
  paths: string[];
  across: number;
  name(feature: number): string;
}

function Switches({ paths, across, name, off = [], toggle }: SwitchesProps) {
  function press(event: KeyboardEvent, feature: number) {
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
    if (step)
      ((event.currentTarget as Element).parentNode?.children[feature + step] as SVGElement | undefined)?.focus();
    else if (event.key === " " || event.key === "Enter") toggle?.(feature);
    else return;
    event.preventDefault();
  }

  return (
    <g>
      {paths.map((path, i) => (
        <path
          key={i}
          class="ics-region"
          d={path}
          role="switch"
          tabindex={i ? -1 : 0}
          aria-label={name(i)}
          aria-checked={!off.includes(i)}
          onClick={() => toggle?.(i)}
          onKeyDown={(event) => press(event, i)}
        />
      ))}
    </g>
  );
}

/** The props for `count` features from the one numbered `first`. */
function within<P extends Common>(props: P, first: number, count: number): P {
  const { heat, off = [], toggle } = props;
  return {
    ...props,
    heat: heat?.slice(first, first + count),
    off: off.map((feature) => feature - first).filter((feature) => feature >= 0 && feature < count),
    toggle: toggle && ((feature: number) => toggle(first + feature)),
  };
}

function Signal({ drawing: { signal, fill, windows = [] }, label, heat, off = [], toggle }: Props) {
  const [kept, gone] = [useUnique(), useUnique()];
  if (!signal?.trace || !fill?.trace) return null;
  const { trace } = signal;
  const edges = windows.map((point) => point / trace.length);
  const paths = edges.slice(1).map((end, i) => `M${100 * edges[i]} 0H${100 * end}V100H${100 * edges[i]}z`);
  const clip = (id: string, removed: boolean) => (
    <clipPath id={id}>
      <path d={paths.filter((_, i) => off.includes(i) === removed).join("")} />
    </clipPath>
  );
  return (
    <Trace trace={trace} label={label} role={toggle ? "group" : "img"}>
      {clip(kept, false)}
      {clip(gone, true)}
      <g clip-path={`url(#${gone})`}>
        <Lines trace={trace} beside={fill.trace} class="ics-former" />
        <Lines trace={fill.trace} beside={trace} />
      </g>
      <g clip-path={`url(#${kept})`}>
        <Lines trace={trace} beside={fill.trace} />
      </g>
      {heat && <Bands values={heat} edges={edges} />}
      {toggle && (
        <Switches
          paths={paths}
          across={0}
          name={(i) => `Time ${windows[i]} to ${windows[i + 1]}`}
          off={off}
          toggle={toggle}
        />
      )}
    </Trace>
  );
}

/** Of a volume, the layer of blocks that the slice on show lies in. */
function Picture(props: Props) {
  const { picture = {}, fill = {}, regions = [], layers } = props.drawing;
  const at = sliceOf(picture, props.slice);
  const first = (layers?.[at] ?? 0) * regions.length;
  const { label, heat, off = [], toggle } = within(props, first, regions.length);
  const clip = useUnique();
  const { width = 1, height = 1 } = picture;
  const size = Math.min(width / 11, width / Math.sqrt(regions.length) / 1.5);

  return (
    <>
      <svg
        class={`ics-features ${width < 100 ? "ics-coarse" : ""}`}
        viewBox={`0 0 ${width} ${height}`}
        role={toggle ? "group" : "img"}
        aria-label={label}
      >
        <image class={heat ? "ics-muted" : ""} href={imageOf(picture, at)} width={width} height={height} />
        {off.length > 0 && (
          <>
            <clipPath id={clip}>
              <path clip-rule="evenodd" d={off.map((feature) => regions[feature].path).join("")} />
            </clipPath>
            <image href={imageOf(fill, at)} width={width} height={height} clip-path={`url(#${clip})`} />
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
          <Switches
            paths={regions.map(({ path }) => path)}
            across={Math.round(Math.sqrt(regions.length))}
            name={(i) => `Feature ${first + i}`}
            off={off}
            toggle={toggle}
          />
        )}
      </svg>
      {picture.slices && <SliceSlider slices={picture.slices} value={at} set={props.setSlice} />}
    </>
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

function OneInput(props: Props) {
  const { drawing, heat, off = [], toggle } = props;
  if (drawing.picture) return <Picture {...props} />;
  if (drawing.signal) return <Signal {...props} />;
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

export function Features({ inputs, ...props }: Common & { inputs: ShownFeatures[] }) {
  return (
    <>
      {inputs.map((drawing) => (
        <div key={drawing.first} class="ics-input" data-input={drawing.name}>
          {drawing.name && <span class="ics-name ics-quiet">{drawing.name}</span>}
          <OneInput {...within(props, drawing.first, drawing.count)} drawing={drawing} />
        </div>
      ))}
    </>
  );
}
