import { useMemo } from "preact/hooks";
import { Select } from "../shared/controls";
import { fixed, signed, unpack } from "../shared/format";
import { useAnswer, useRemembered } from "../shared/hooks";
import type { ConceptHost } from "./host";
import type { ConceptItem } from "./protocol";

/** The examples in the order chosen, and the controls that choose it. */
export function useOrder(host: ConceptHost) {
  const state = host.state;
  const sorts = [
    { value: "probability", label: state.quantity.split(" ").at(-1) ?? "" },
    { value: "unusual", label: "how unusual" },
    ...state.rows.map(({ name }) => ({ value: `by ${name}`, label: name })),
  ];
  const [sort, setSort] = useRemembered(host, "sort", "");
  const [reversed, setReversed] = useRemembered(host, "reversed", false);
  const [wrong, setWrong] = useRemembered(host, "mistakes", false);
  const which = sorts.findIndex(({ value }) => value === sort);
  const fetched = useAnswer(host, "order", which >= 0 && !state.orders[which] ? { of: which } : null);
  const packed = state.orders[which] ?? fetched.value;
  const ranked = useMemo(() => (packed ? unpack(packed) : [...Array(state.count).keys()]), [packed, state.count]);
  const order = useMemo(() => {
    const filters = [wrong && state.mistakes !== null ? unpack(state.mistakes) : null, state.held];
    const kept = filters.flatMap((indices) => (indices ? [new Set(indices)] : []));
    return (reversed ? [...ranked].reverse() : ranked).filter((index) => kept.every((set) => set.has(index)));
  }, [ranked, reversed, wrong, state.mistakes, state.held]);
  const controls = (
    <>
      <Select
        label="Sort by"
        value={which < 0 ? "" : sort}
        options={[{ value: "", label: "position" }, ...sorts]}
        onChange={setSort}
      />
      <button type="button" aria-pressed={reversed} onClick={() => setReversed(!reversed)}>
        Reverse
      </button>
      {state.mistakes !== null && (
        <button type="button" aria-pressed={wrong} onClick={() => setWrong(!wrong)}>
          Mistakes only
        </button>
      )}
      {state.held && <span class="ics-quiet">This page holds {state.held.length} of them.</span>}
    </>
  );
  function figure(item: ConceptItem): string {
    if (which >= 2) return signed((state.leading === "effect" ? item.effects : item.scores)[which - 2].value);
    return which === 1 && packed ? `rank ${ranked.indexOf(item.index) + 1}` : fixed(item.value);
  }
  const caption = (item: ConceptItem) =>
    figure(item) + (item.label !== null && item.label !== item.predicted ? " ✗" : "");
  return { order, key: `${sort} ${reversed} ${wrong}`, controls, caption };
}
