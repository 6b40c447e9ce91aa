// The features of one picture, signal or text: tinted by a map, outlined, or switched off.
import { useLayoutEffect, useRef } from "preact/hooks";
import { Word } from "../shared/controls";
import { digitsFor, signed } from "../shared/format";
import { useGroup } from "../shared/Group";
import { useUnique } from "../shared/hooks";
import type { ShownFeatures } from "../shared/protocol";
import { imageOf, SliceSlider, sliceOf } from "../shared/Slices";
import { Bands, Lines, Trace } from "../shared/Trace";

/** A region that is fainter than this gets no sign and no border. */
const CLEAR = 0.3;

export interface Marks {
  names: string[];
  /** From -1 to 1. Times `scale`, it is the feature's number. */
  heat?: number[];
  scale?: number;
  off?: number[];
  /** The features on which another method has the opposite sign. */
  opposed?: number[];
  /** The features to outline and leave untinted. */
  raising?: number[];
  lowering?: number[];
  /** Makes each feature a switch. */
  toggle?(feature: number): void;
}

export interface Slicing {
  /** All panels show the same slice of a volume. */
  slice: number | null;
  /** Gives the panel a slider. */
  setSlice?(to: number): void;
}

interface Props extends Marks, Slicing {
  label: string;
  drawing: ShownFeatures;
  /** The feature that a long text is scrolled to, unless some are off. */
  inView?: number;
}

/** The marks of `count` features from the one numbered `first`, which is then number 0. */
export function within<P extends Marks>(props: P, first: number, count: number): P {
  const { names, heat, toggle } = props;
  const own = (features: number[] = []) =>
    features.map((feature) => feature - first).filter((feature) => feature >= 0 && feature < count);
  return {
    ...props,
    names: names.slice(first, first + count),
    heat: heat?.slice(first, first + count),
    off: own(props.off),
    opposed: own(props.opposed),
    raising: own(props.raising),
    lowering: own(props.lowering),
    toggle: toggle && ((feature: number) => toggle(first + feature)),
  };
}

interface SwitchesProps extends Pick<Marks, "off" | "toggle"> {
  paths: string[];
  name(feature: number): string;
}

function Switches({ paths, name, off = [], toggle }: SwitchesProps) {
  function press(event: KeyboardEvent, feature: number) {
    if (event.key !== " " && event.key !== "Enter") return;
    event.preventDefault();
    toggle?.(feature);
  }

  return (
    // Chrome makes a Tab stop of any SVG element that listens for the focus.
    <g ref={useGroup<SVGGElement>()} tabindex={-1}>
      {paths.map((path, i) => (
        <path
          key={i}
          class="ics-feature-switch"
          d={path}
          role="switch"
          aria-label={name(i)}
          aria-checked={!off.includes(i)}
          onClick={() => toggle?.(i)}
          onKeyDown={(event) => press(event, i)}
        />
      ))}
    </g>
  );
}

function titleOf({ names, heat = [], scale = 1 }: Marks, feature: number) {
  return `${names[feature]}: ${signed(heat[feature] * scale, digitsFor([scale]))}`;
}

/** Each has two strokes, so that it shows on any picture. */
function Outlines({ paths, marks }: { paths: string[]; marks: Marks }) {
  const { lowering, raising, opposed, off } = marks;
  return (
    <>
      {Object.entries({ lowering, raising, opposed, off }).flatMap(([kind, features = []]) =>
        features.map((i) => (
          <g key={`${kind} ${i}`} class="ics-feature-outline" data-outline={kind}>
            <path d={paths[i]} />
            <path d={paths[i]} />
          </g>
        )),
      )}
    </>
  );
}

function Signal(props: Props) {
  const { label, heat, off = [], toggle } = props;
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
      <Outlines paths={paths} marks={props} />
      {toggle && (
        <Switches paths={paths} name={(i) => `Time ${windows[i]} to ${windows[i + 1]}`} off={off} toggle={toggle} />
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
  const { label, heat, off = [], opposed = [], raising = [], lowering = [], toggle, setSlice } = layer;
  const paths = regions.map(({ path }) => path);
  const clip = useUnique();
  const { width = 1, height = 1 } = picture;
  const size = Math.max(width, height) / Math.max(12, 1.8 * Math.sqrt(regions.length));

  function signOf(feature: number) {
    const value = heat?.[feature] ?? Number(raising.includes(feature)) - Number(lowering.includes(feature));
    if (Math.abs(value) <= CLEAR && !opposed.includes(feature)) return null;
    return value > 0 ? "+" : "−";
  }

  return (
    <>
      <svg
        class={`ics-features ${width < 64 ? "ics-coarse" : ""}`}
        style={{ "--aspect": width / height }}
        viewBox={`0 0 ${width} ${height}`}
        role={toggle ? "group" : "img"}
        aria-label={label}
      >
        <image href={imageOf(picture, at)} width={width} height={height} />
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
            class={value > 0 ? "ics-tint-up" : "ics-tint-down"}
            fill-opacity={0.75 * Math.sqrt(Math.abs(value))} // so that many small weights show beside one large one
            data-heat={value}
          >
            <title>{titleOf(layer, i)}</title>
          </path>
        ))}
        {heat?.map((value, i) => Math.abs(value) > CLEAR && <path key={i} class="ics-tint-border" d={paths[i]} />)}
        <Outlines paths={paths} marks={layer} />
        {regions.map(
          ({ centre: [x, y] }, i) =>
            signOf(i) && (
              <text key={i} x={x} y={y} font-size={size} stroke-width={size / 6}>
                {signOf(i)}
              </text>
            ),
        )}
        {toggle && <Switches paths={paths} name={(i) => `Feature ${first + i}`} off={off} toggle={toggle} />}
      </svg>
      {picture.slices && setSlice && <SliceSlider slices={picture.slices} value={at} set={setSlice} />}
    </>
  );
}

function Text({ label, drawing: { words = [], first }, inView = 0, heat, scale = 1, off = [], opposed = [] }: Props) {
  const box = useRef<HTMLElement>(null);
  const wanted = off[0] ?? inView - first;
  useLayoutEffect(() => {
    const text = box.current as HTMLElement;
    const observer = new ResizeObserver(() => {
      const word = text.children[wanted] as HTMLElement | undefined;
      text.scrollTop = word ? word.offsetTop - text.clientHeight / 2 : 0;
      text.tabIndex = text.scrollHeight > text.clientHeight ? 0 : -1;
    });
    observer.observe(text);
    return () => observer.disconnect();
  }, [words, wanted]);
  return (
    <section ref={box} class="ics-text" aria-label={label}>
      {words.map((word, i) => (
        <Word
          key={i}
          value={heat?.[i] ?? 0}
          title={heat ? signed(heat[i] * scale, digitsFor([scale])) : ""}
          class={opposed.includes(i) ? "ics-opposed" : ""}
        >
          {off.includes(i) ? <s>{word}</s> : word}
        </Word>
      ))}
    </section>
  );
}

/** The marks are by the features of the whole example, of which the drawing is one input. */
export function Features(props: Props) {
  const { drawing } = props;
  const own = within(props, drawing.first, drawing.count);
  if (drawing.picture) return <Picture {...own} />;
  return drawing.signal ? <Signal {...own} /> : <Text {...own} />;
}
