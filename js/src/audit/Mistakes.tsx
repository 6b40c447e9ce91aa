import { useRef } from "preact/hooks";
import { Pager } from "../shared/controls";
import { cut, tint } from "../shared/format";
import { Group } from "../shared/Group";
import { useAnswer, useKeyed } from "../shared/hooks";
import { frozen } from "../shared/host";
import type { AuditHost, Opener } from "./host";
import { Illustrated, Pictures } from "./Pictures";

type Pair = [target: number, predicted: number];

function Detail({ host, model, pair, open }: { host: AuditHost; model: number; pair: Pair; open: Opener }) {
  const [page, turn] = useKeyed(`${pair}`, 0);
  const { value, error } = useAnswer(host, "mistake", { of: [model, ...pair, page] });
  // The page before stays until the next arrives, so that the pager keeps the focus.
  const before = useRef(value);
  before.current = value ?? (page ? before.current : undefined);
  if (!before.current) return <p class="ics-quiet">{error ?? "Loading…"}</p>;
  const { sheet, title, sentences, concepts, count, columns, pictures } = before.current;
  const size = host.state.mistakesOnAPage;
  const isLast = (page + 1) * size < count && !host.can("mistake", { of: [model, ...pair, page + 1] });
  return (
    <>
      <Group label="Pages of mistakes">
        <b>{title}</b>
        <Pager page={page} size={size} total={isLast ? (page + 1) * size : count} turn={turn} />
      </Group>
      <Group label="Mistaken examples" class="ics-mistaken">
        <Pictures
          pictures={pictures}
          columns={columns}
          open={open && sheet !== null ? (example, why) => open({ sheet, example, why }) : undefined}
          explains={!frozen(host)}
        />
      </Group>
      {isLast && <p class="ics-quiet">This page holds no more of them. The table result.examples lists all.</p>}
      {sentences.map((sentence, i) => (
        <p key={sentence}>
          <Illustrated text={sentence} sample={concepts[i]} />
        </p>
      ))}
    </>
  );
}

/** One model's confusion matrix, beside what sets the chosen cell's examples apart. */
export function Mistakes({ host, model, open }: { host: AuditHost; model: number; open: Opener }) {
  const state = host.state;
  const { rows, columns, counts, totals, caption, largest } = state.confusions[model];
  const [chosen, choose] = useKeyed<Pair | null>(state.key, largest);
  const rest = counts.some((row) => row.at(-1));
  const name = (target: number) => state.classWords[target];
  return (
    <div class="ics-mistakes">
      <div>
        <p>
          {state.models.length > 1 && <b>{state.models[model]}. </b>}
          <span class="ics-quiet">{caption}</span>
        </p>
        <Group label="Confusions" class="ics-scroll" choosing>
          <table class={`ics-matrix ics-confusion ${columns.length > 5 ? "ics-upright" : ""}`}>
            <thead>
              <tr>
                <td />
                {[...columns.map(name), ...(rest ? ["any other"] : [])].map((text, i) => (
                  <th key={i} scope="col" title={text}>
                    <span>{cut(text, 18)}</span>
                  </th>
                ))}
              </tr>
            </thead>
            <tbody>
              {rows.map((target, row) => (
                <tr key={target}>
                  <th scope="row" title={state.classes[target]}>
                    {name(target)}
                  </th>
                  {columns.map((predicted, column) => {
                    const count = counts[row][column];
                    const share = count / totals[row];
                    return predicted === target || !count ? (
                      <td key={predicted} class={predicted === target ? "ics-right" : "ics-quiet"}>
                        {count || (predicted === target ? 0 : "·")}
                      </td>
                    ) : (
                      <td key={predicted}>
                        <button
                          type="button"
                          style={{ background: tint(-Math.min(1, 0.25 + 2 * share), 50) }}
                          aria-label={`${count} of ${name(target)} taken for ${name(predicted)}`}
                          aria-pressed={chosen?.[0] === target && chosen[1] === predicted}
                          onClick={() => choose([target, predicted])}
                        >
                          {count}
                        </button>
                      </td>
                    );
                  })}
                  {rest && <td class="ics-quiet">{counts[row].at(-1) || "·"}</td>}
                </tr>
              ))}
            </tbody>
          </table>
        </Group>
      </div>
      <div class="ics-confused" aria-live="polite">
        {!chosen && <p>The model makes no mistake on these examples.</p>}
        {chosen && !state.partial && <Detail host={host} model={model} pair={chosen} open={open} />}
      </div>
    </div>
  );
}
