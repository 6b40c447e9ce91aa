import { useMemo, useState } from "preact/hooks";
import { Select } from "../shared/controls";
import { fixed, signed, unpack } from "../shared/format";
import { useAnswer, useRemembered } from "../shared/hooks";
import { frozen } from "../shared/host";
import type { ConceptHost } from "./host";
import { type Drawn, labelOf } from "./lines";
import type { ConceptItem } from "./protocol";

/** The examples that have a number for one of the state's orders, from the highest. */
function useRanked(host: ConceptHost, key: string): number[] | undefined {
  const held = host.state.orders[key];
  const fetched = useAnswer(host, "order", held === null ? { of: key } : null);
  const packed = held ?? fetched.value;
  return useMemo(() => (packed ? unpack(packed) : undefined), [packed]);
}

/** Whether the kernel, or an exported page, can give the effects on an example that some tests left out. */
export function canMeasure(host: ConceptHost, example: number): boolean {
  return host.link === "offline" ? host.can("local", { of: example }) : !frozen(host);
}

/** The examples in the order chosen, which at first is by the chosen concept's score, and the controls that choose it. */
export function useOrder(host: ConceptHost, drawn: Drawn, chosen: number) {
  const { rows, orders, count, mistakes, held, quantity } = host.state;
  const score = drawn === "effect" ? "effect" : "ics"; // an example has no TCAV score
  const by = (concept: number) => `${labelOf(rows[concept])} (${score === "ics" ? "ICS" : score})`;
  const [sort, setSort] = useRemembered(host, "sort", "");
  const [reversed, setReversed] = useRemembered(host, "reversed", false);
  const [wrong, setWrong] = useRemembered(host, "mistakes", false);
  const [all, setAll] = useState(false);
  const sorts = [
    { value: "", label: by(chosen), key: `${score}/${chosen}`, concept: chosen },
    { value: "position", label: "position", key: "position" },
    { value: "probability", label: quantity.split(" ").at(-1) ?? "", key: "probability" },
    { value: "unusual", label: "how unusual", key: `${score}/unusual` },
    ...rows.map(({ name }, i) => ({ value: `by ${name}`, label: `always ${by(i)}`, key: `${score}/${i}`, concept: i })),
  ].filter(({ key }) => key === "position" || key in orders);
  const { value, key, concept } = sorts.find((other) => other.value === sort) ?? sorts[0];
  const ranked = useRanked(host, key);
  const numbered = useRanked(host, `${score}/${chosen}`);
  const measurable = score === "effect" && rows[chosen].measurable;

  const { order, untested } = useMemo(() => {
    const positions = [...Array(count).keys()];
    const first = [...(ranked ?? positions)];
    const filters = [wrong && mistakes !== null ? unpack(mistakes) : null, held];
    const sets = filters.flatMap((indices) => (indices ? [new Set(indices)] : []));
    const every = [...new Set([...(reversed ? first.reverse() : first), ...positions])];
    const kept = every.filter((index) => sets.every((set) => set.has(index)));
    const tested = new Set(numbered ?? positions);
    const opening = kept.filter((index) => tested.has(index) || (measurable && canMeasure(host, index)));
    return { order: all ? kept : opening, untested: kept.length - opening.length };
  }, [count, ranked, numbered, measurable, reversed, wrong, all, mistakes, held, host.link]);

  const controls = (
    <>
      <Select label="Sort by" value={value} options={sorts} onChange={setSort} />
      <button type="button" aria-pressed={reversed} onClick={() => setReversed(!reversed)}>
        Reverse
      </button>
      {mistakes !== null && (
        <button type="button" aria-pressed={wrong} onClick={() => setWrong(!wrong)}>
          Mistakes only
        </button>
      )}
      {untested > 0 && (
        <button
          type="button"
          aria-pressed={all}
          title="This concept was not tested in them."
          onClick={() => setAll(!all)}
        >
          Also the {untested.toLocaleString("en")} untested
        </button>
      )}
      {held && <span class="ics-quiet">This page holds {held.length} of them.</span>}
    </>
  );
  function figure(item: ConceptItem): string {
    if (value === "unusual" && ranked) return `rank ${ranked.indexOf(item.index) + 1}`;
    if (concept === undefined) return fixed(item.value);
    const own = (score === "effect" ? item.effects : item.scores)[concept].value;
    return own === null ? "–" : signed(own);
  }
  const caption = (item: ConceptItem) =>
    figure(item) + (item.label !== null && item.label !== item.predicted ? " ✗" : "");
  return { order, key: `${key} ${reversed} ${wrong}`, controls, caption };
}
