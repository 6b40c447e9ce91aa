import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { Thumb } from "./controls";
import { plural } from "./format";
import { useKeyed } from "./hooks";
import type { Host } from "./host";
import type { Item } from "./protocol";

const PAGE = 12;

export interface Paging {
  visible: number[];
  page: number;
  total: number;
  turn(page: number): void;
}

/** One page of `order`. It starts again when `key` changes, and follows a selection made elsewhere. */
export function usePaging(order: number[], key: string, selected: number | null): Paging {
  const [wanted, turn] = useKeyed(key, 0);
  useEffect(() => {
    const place = selected === null ? -1 : order.indexOf(selected);
    if (place >= 0) turn(Math.floor(place / PAGE));
  }, [selected]);
  const page = Math.min(wanted, Math.max(0, Math.ceil(order.length / PAGE) - 1));
  return { visible: order.slice(page * PAGE, (page + 1) * PAGE), page, total: order.length, turn };
}

interface Props<I extends Item> {
  host: Host;
  /** How many examples there are before any filter. */
  count: number;
  paging: Paging;
  items: Map<number, I>;
  caption?(item: I): string;
  /** Puts a tick box on each example. */
  ticks?: { chosen: number[]; toggle(index: number): void };
  children?: ComponentChildren;
}

export function Gallery<I extends Item>({ host, count, paging, items, caption, ticks, children }: Props<I>) {
  const { visible, page, total, turn } = paging;
  const last = page * PAGE + visible.length;

  function move(event: KeyboardEvent, place: number) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const buttons = (event.currentTarget as HTMLElement).closest("ul")?.querySelectorAll("button");
    const next = step && buttons?.[place + step];
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  }

  return (
    <div class="ics-gallery">
      <div class="ics-bar">
        <button type="button" aria-pressed={host.example === null} onClick={() => host.select(null)}>
          All {plural(count, "example")}
        </button>
        {children}
        {total > PAGE && (
          <span class="ics-pager">
            <button type="button" aria-label="Previous page" disabled={page === 0} onClick={() => turn(page - 1)}>
              ‹
            </button>
            {page * PAGE + 1}–{last} of {total.toLocaleString("en")}
            <button type="button" aria-label="Next page" disabled={last >= total} onClick={() => turn(page + 1)}>
              ›
            </button>
          </span>
        )}
      </div>
      {total === 0 && <p class="ics-quiet">No example matches.</p>}
      <ul class="ics-strip" aria-label="Examples">
        {visible.map((index, place) => {
          const item = items.get(index);
          const name = item?.name ?? `${index}`;
          return (
            <li key={index}>
              <button
                type="button"
                data-example={index}
                title={name}
                aria-label={`Example ${item?.preview.row ? "row " : ""}${name} ${(item && caption?.(item)) ?? ""}`}
                aria-pressed={host.example === index}
                onClick={() => host.select(index)}
                onKeyDown={(event) => move(event, place)}
              >
                <Thumb preview={item?.preview} alt={item?.preview.row ? `row ${name}` : ""} />
                {caption && <small>{item ? caption(item) : "…"}</small>}
              </button>
              {ticks && (
                <input
                  type="checkbox"
                  aria-label={`Use ${name} in the concept`}
                  checked={ticks.chosen.includes(index)}
                  onChange={() => ticks.toggle(index)}
                />
              )}
            </li>
          );
        })}
      </ul>
    </div>
  );
}
