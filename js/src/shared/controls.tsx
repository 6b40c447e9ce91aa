import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { cut, tint } from "./format";
import { Group } from "./Group";
import type { Option, Preview } from "./protocol";
import { Lines } from "./Trace";

interface SelectProps {
  label: string;
  value: string;
  options: (Option & { disabled?: boolean })[];
  onChange(value: string): void;
  /** Why it is disabled, if it is. */
  why?: string | null;
}

export function Select({ label, value, options, onChange, why }: SelectProps) {
  return (
    <label class="ics-field" title={why ?? options.find((option) => option.value === value)?.label}>
      <span>{label}</span>
      <select
        aria-label={label}
        value={value}
        disabled={!!why}
        onChange={(event) => onChange(event.currentTarget.value)}
      >
        {options.map((option) => (
          <option key={option.value} value={option.value} disabled={option.disabled}>
            {cut(option.label, 70)}
          </option>
        ))}
      </select>
    </label>
  );
}

interface ClassProps {
  classes: string[];
  likely: number[];
  value: number;
  /** Changes whenever the answers of `allowed` may. */
  revision: string;
  allowed(index: number): boolean;
  onChange(index: number): void;
  why?: string | null;
}

/** The likely classes first, then the rest by name, which typing jumps to. */
export function ClassSelect({ classes, likely, value, revision, allowed, onChange, why }: ClassProps) {
  const select = useMemo(() => {
    const order = new Intl.Collator("en", { numeric: true });
    const rest = [...classes.keys()]
      .filter((i) => !likely.includes(i))
      .sort((a, b) => order.compare(classes[a], classes[b]));
    const options = [...likely, ...rest].map((i) => ({
      value: `${i}`,
      label: classes[i],
      disabled: i !== value && !allowed(i),
    }));
    return (
      <Select label="Class" value={`${value}`} options={options} onChange={(i) => onChange(Number(i))} why={why} />
    );
  }, [revision, value, why]);
  return select;
}

interface SwitchProps<T> {
  label: string;
  value: T;
  options: [T, string, string?][];
  onChange(value: T): void;
}

export function Switch<T>({ label, value, options, onChange }: SwitchProps<T>) {
  return (
    <Group class="ics-switch" label={label} choosing>
      {options.map(([option, text, hint]) => (
        <button key={text} type="button" title={hint} aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </Group>
  );
}

const CELLS = 4; // of a row, on its tile

/** A row's cells, with those of the columns `first` ahead of the others. */
export function leadingCells(row: [string, string][], first: string[]): [string, string][] {
  const chosen = first.flatMap((name) => row.filter(([column]) => column === name));
  return [...new Set([...chosen, ...row])];
}

interface ThumbProps {
  preview?: Preview;
  alt: string;
  /** The columns or the words to draw attention to. */
  marked?: string[];
  /** The columns to show after those. */
  telling?: string[];
}

export function Thumb({ preview, alt, marked = [], telling = [] }: ThumbProps) {
  if (preview?.image) return <img class="ics-thumb" src={preview.image} alt={alt} draggable={false} />;
  if (preview?.trace) {
    return (
      <svg
        class="ics-thumb ics-wave"
        viewBox="0 0 100 100"
        preserveAspectRatio="none"
        role="img"
        aria-label={alt || "A signal"}
      >
        <Lines trace={{ ...preview.trace, lines: preview.trace.lines.slice(0, 3) }} />
      </svg>
    );
  }
  if (preview?.row && preview.text === undefined) {
    return (
      <span class="ics-thumb ics-cells" title={preview.row.map((cell) => cell.join(": ")).join("\n")}>
        {alt && <b class="ics-name">{alt}</b>}
        {leadingCells(preview.row, [...marked, ...telling])
          .slice(0, CELLS)
          .map(([column, value]) => (
            <span key={column} class={marked.includes(column) ? "ics-marked" : ""}>
              <span class="ics-name">{/^\d+$/.test(column) ? `column ${column}` : column}</span>
              <span class="ics-name">{value}</span>
            </span>
          ))}
      </span>
    );
  }
  const text = preview?.text;
  return (
    <span class={`ics-thumb ${text === undefined ? "" : "ics-words"}`} title={text}>
      <span>
        {cut(text ?? "", 160)
          .split(/([\p{L}\p{N}_]+)/u)
          .map((part, i) => (marked.includes(part.toLowerCase()) ? <mark key={i}>{part}</mark> : part))}
      </span>
    </span>
  );
}

/** One version of a text or a cell, with what differs from the other marked. */
export function Excerpt({ pieces }: { pieces: [string, boolean][] }) {
  return (
    <span class="ics-excerpt">
      {pieces.map(([text, changed], i) => (changed ? <mark key={i}>{text}</mark> : text))}
    </span>
  );
}

interface PagerProps {
  page: number;
  size: number;
  total: number;
  turn(page: number): void;
}

export function Pager({ page, size, total, turn }: PagerProps) {
  if (total <= size) return null;
  const last = Math.min(total, (page + 1) * size);
  return (
    <span class="ics-pager">
      <button type="button" aria-label="Previous page" disabled={page === 0} onClick={() => turn(page - 1)}>
        ‹
      </button>
      {page * size + 1}–{last} of {total.toLocaleString("en")}
      <button type="button" aria-label="Next page" disabled={last >= total} onClick={() => turn(page + 1)}>
        ›
      </button>
    </span>
  );
}

interface WordProps {
  value: number;
  title?: string;
  class?: string;
  children: ComponentChildren;
}

/** A word on a ground of its importance; an underline tells the sign without colour. */
export function Word({ value, title, class: more = "", children }: WordProps) {
  const mark = value > 0.15 ? "ics-for" : value < -0.15 ? "ics-against" : "";
  return (
    <>
      <span
        class={`ics-word ${mark} ${more}`}
        style={{ background: tint(value, 45) }}
        title={title ?? value.toFixed(2)}
      >
        {children}
      </span>{" "}
    </>
  );
}

/** Handlers for an element that takes dropped files, which the notebook would otherwise open or upload. */
export function takingDrops(take: (files: FileList | undefined) => void) {
  function keep(event: DragEvent) {
    event.preventDefault();
    event.stopPropagation();
  }
  return {
    onDragOver: keep,
    onDrop(event: DragEvent) {
      keep(event);
      take(event.dataTransfer?.files);
    },
  };
}

export function SignKey({ up, down }: { up: string; down: string }) {
  return (
    <span class="ics-key">
      <span>
        <i class="ics-swatch ics-up">+</i> {up}
      </span>
      <span>
        <i class="ics-swatch ics-down">−</i> {down}
      </span>
    </span>
  );
}
