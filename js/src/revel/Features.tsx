// An example's features, whatever they are: tinted by importance, switched off, or both.
import { Word } from "../shared/controls";
import { digitsFor, signed } from "../shared/format";
import { useUnique } from "../shared/hooks";
import { imageOf, SliceSlider, sliceOf } from "../shared/Slices";
import { Bands, Lines, Trace } from "../shared/Trace";
import { Bars } from "./Bars";
import type { ShownFeatures } from "./protocol";

interface Common {
  label: string;
  names: string[];
  /** From -1 to 1. Times `scale`, it is the feature's number. */
  heat?: number[];
  scale?: number;
  off?: number[];
  /** The features on which another method has the opposite sign. */
  opposed?: number[];
  atFill?: number[];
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
  const { names, heat, toggle } = props;
  const own = (features: number[] = []) =>
    features.map((feature) => feature - first).filter((feature) => feature >= 0 && feature < count);
  return {
    ...props,
    names: names.slice(first, first + count),
    heat: heat?.slice(first, first + count),
    off: own(props.off),
    opposed: own(props.opposed),
    atFill: own(props.atFill),
    toggle: toggle && ((feature: number) => toggle(first + feature)),
  };
}

function titleOf({ names, heat = [], scale = 1 }: Common, feature: number) {
  return `${names[feature]}: ${signed(heat[feature] * scale, digitsFor([scale]))}`;
}

function Outlines({ paths, features = [], kind }: { paths: string[]; features?: number[]; kind: string }) {
  return (
    <>
      {features.map((i) => (
        <g key={i} class={`ics-outline ${kind}`}>
          <path d={paths[i]} />
          <path d={paths[i]} />
        </g>
      ))}
    </>
  );
}

function Signal(props: Props) {
  const { label, heat, off = [], opposed, toggle } = props;
  const { signal, fill, windows = [] } = props.drawing;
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
      {heat && <Bands values={heat} edges={edges} titles={heat.map((_, i) => titleOf(props, i))} />}
      <Outlines paths={paths} features={opposed} kind="ics-opposed" />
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
  const layer = within(props, first, regions.length);
  const { label, heat, off = [], opposed, toggle } = layer;
  const paths = regions.map(({ path }) => path);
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
          >
            <title>{titleOf(layer, i)}</title>
          </path>
        ))}
        <Outlines paths={paths} features={opposed} kind="ics-opposed" />
        <Outlines paths={paths} features={off} kind="ics-removed" />
        {heat?.map(
          (value, i) =>
            (Math.abs(value) > 0.3 || opposed?.includes(i)) && (
              <text key={i} x={regions[i].centre[0]} y={regions[i].centre[1]} font-size={size}>
                {value > 0 ? "+" : "−"}
              </text>
            ),
        )}
        {toggle && (
          <Switches
            paths={paths}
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

function OneInput(props: Props) {
  const { drawing, heat, scale = 1, off = [], opposed = [], toggle } = props;
  if (drawing.picture) return <Picture {...props} />;
  if (drawing.signal) return <Signal {...props} />;
  if (drawing.columns && heat) return <Bars {...props} columns={drawing.columns} heat={heat} />;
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
        if (drawing.columns) return (!off.length || off.includes(i)) && <div key={i}>{name}</div>;
        return (
          <Word
            key={i}
            value={heat?.[i] ?? 0}
            title={heat && signed(heat[i] * scale, digitsFor([scale]))}
            class={opposed.includes(i) ? "ics-opposed" : ""}
          >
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
