// The rows' scores, as the list and the exported chart both draw them.
import { fixed, signed } from "../shared/format";
import { scaleFor } from "./marks";
import type { ConceptItem, ConceptRow, ConceptState, Rankings } from "./protocol";

export type Drawn = keyof Rankings;

export interface View {
  state: ConceptState;
  /** The example that is selected, if one is. */
  item?: ConceptItem;
  drawn: Drawn;
}

export const TITLES = { effect: "Effect", ics: "ICS", tcav: "TCAV score" };

/** Several found concepts can have one title, so in a list of choices each has its number too. */
export function labelOf({ name, title }: ConceptRow): string {
  return title === name ? name : `${name}, ${title}`;
}

export function ownScore({ item, drawn }: View, concept: number) {
  return drawn === "tcav" ? undefined : (drawn === "ics" ? item?.scores : item?.effects)?.[concept];
}

export function layOut(view: View) {
  const { state, drawn } = view;
  const written = (value: number | null) => (value === null ? "–" : drawn === "tcav" ? fixed(value) : signed(value));
  const lines = state.rows.map((row, concept) => {
    const mark = row[drawn];
    const own = state.count > 1 ? ownScore(view, concept) : undefined;
    const spread = { effect: row.effectSpread, ics: row.spread, tcav: [] }[drawn];
    const marks = { mark, own, spread, origin: drawn === "tcav" ? 0.5 : 0 };
    return { row, marks, text: written(mark.value), ownText: own && written(own.value) };
  });
  const values = lines.flatMap(({ marks: { mark, own, spread } }) =>
    [mark, own]
      .flatMap((score) => [score?.value, score?.range, score?.chance, score?.control].flatMap((part) => part ?? []))
      .concat(mark.shape?.range ?? [], spread),
  );
  return { lines, x: scaleFor(drawn === "tcav" ? [0, 1] : values) };
}

export type Line = ReturnType<typeof layOut>["lines"][number];
