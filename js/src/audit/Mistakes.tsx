import { cut, tint } from "../shared/format";
import { useAnswer, useKeyed } from "../shared/hooks";
import { type AuditHost, className, type Opener } from "./host";
import { Illustrated, Pictures } from "./Pictures";

type Pair = [target: number, predicted: number];

function Detail({ host, model, pair, open }: { host: AuditHost; model: number; pair: Pair; open: Opener }) {
  const { value: detail, error } = useAnswer(host, "mistake", { of: [model, ...pair] });
  if (!detail) return <p class="ics-quiet">{error ?? "Loading…"}</p>;
  const { sheet, title, sentences, concepts, pictures } = detail;
  return (
    <>
      <b>{title}</b>
      {sentences.map((sentence, i) => (
        <p key={sentence}>
          <Illustrated text={sentence} sample={concepts[i]} />
        </p>
      ))}
      <Pictures pictures={pictures} open={open && sheet !== null ? (example) => open({ sheet, example }) : undefined} />
    </>
  );
}

/** One model's confusion matrix, beside what sets the chosen cell's examples apart. */
export function Mistakes({ host, model, open }: { host: AuditHost; model: number; open: Opener }) {
  const state = host.state;
  const { rows, columns, counts, totals, caption, largest } = state.confusions[model];
  const [chosen, choose] = useKeyed<Pair | null>(state.key, largest);
  const rest = counts.some((row) => row.at(-1));
  const name = (target: number) => className(state, target);
  return (
    <div class="ics-mistakes">
      <div>
        <p>
          {state.models.length > 1 && <b>{state.models[model]}. </b>}
          <span class="ics-quiet">{caption}</span>
        </p>
        <div class="ics-scroll">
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
        </div>
      </div>
      <div class="ics-confused" aria-live="polite">
        {!chosen && <p>The model makes no mistake on these examples.</p>}
        {chosen && !state.partial && <Detail host={host} model={model} pair={chosen} open={open} />}
      </div>
    </div>
  );
}
