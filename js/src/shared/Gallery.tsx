import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { Pager, Thumb, takingDrops } from "./controls";
import { plural } from "./format";
import { Group, useGroup } from "./Group";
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

/** Of rows: the columns, from the one with the most different values down. Those tell one row from another. */
function tellingColumns(items: Item[]): string[] {
  const values = new Map<string, Set<string>>();
  for (const [column, value] of items.flatMap(({ preview }) => preview.row ?? [])) {
    values.set(column, (values.get(column) ?? new Set<string>()).add(value));
  }
  return [...values].sort(([, a], [, b]) => b.size - a.size).map(([column]) => column);
}

interface Props<I extends Item> {
  host: Host;
  /** How many examples there are before any filter. */
  count: number;
  paging: Paging;
  items: Map<number, I>;
  caption?(item: I): string;
  /** Draws an example, if not as its plain preview. */
  tile?(item: I): ComponentChildren;
  /** Puts a tick box on each example. */
  ticks?: { chosen: number[]; toggle(index: number): void };
  /** The columns that a row's tile starts with. */
  marked?: string[];
  /** Makes the strip a place to drop files. */
  drop?(files: FileList | undefined): void;
  children?: ComponentChildren;
}

export function Gallery<I extends Item>(props: Props<I>) {
  const { host, count, paging, items, caption, tile, ticks, marked, drop, children } = props;
  const { visible, page, total, turn } = paging;
  const telling = tellingColumns([...items.values()].slice(0, PAGE));
  const strip = useGroup<HTMLUListElement>("button", true);
  const whole = useGroup<HTMLDivElement>(".ics-strip input");
  return (
    <div ref={whole} class="ics-gallery">
      <Group label="Choose among the examples">
        <button type="button" aria-pressed={host.example === null} onClick={() => host.select(null)}>
          All {plural(count, "example")}
        </button>
        {children}
        <Pager page={page} size={PAGE} total={total} turn={turn} />
      </Group>
      {total === 0 && <p class="ics-quiet">No example matches.</p>}
      <ul ref={strip} class="ics-strip" aria-label="Examples" {...(drop && takingDrops(drop))}>
        {visible.map((index) => {
          const item = items.get(index);
          const name = item?.name ?? `${index}`;
          // A row or a text is read out as it is shown.
          const { image, trace, row, text } = item?.preview ?? {};
          const written = !image && !trace && (row || text?.trim());
          return (
            <li key={index}>
              <button
                type="button"
                data-example={index}
                title={name}
                aria-label={written ? undefined : `Example ${name} ${(item && caption?.(item)) ?? ""}`}
                aria-pressed={host.example === index}
                onClick={() => host.select(index)}
              >
                {(item && tile?.(item)) || (
                  <Thumb
                    preview={item?.preview}
                    alt={item?.preview.row ? `row ${name}` : ""}
                    marked={marked}
                    telling={telling}
                  />
                )}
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
