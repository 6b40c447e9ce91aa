// What the conditions add: the concepts, and their scores for the class and for one example.
import { Axis, Marks, ROW_HEIGHT, scaleFor } from "../concepts/marks";
import { RegionThumb } from "../concepts/Region";
import { Thumb } from "../shared/controls";
import { signed } from "../shared/format";
import type { Case, QuizState } from "./protocol";

/** With no `example`, that of the class. All charts share one scale, so that bars can be compared between questions. */
export function Chart({ state, example }: { state: QuizState; example?: Case }) {
  const { concepts, questions, worked } = state;
  const overall = concepts.map(({ score }) => score);
  const ends = [...overall, ...[...questions, ...worked].flatMap(({ scores }) => scores)].flatMap((score) =>
    [score.value, score.range, score.chance].flatMap((part) => part ?? []),
  );
  const x = scaleFor([ends.reduce((a, b) => Math.min(a, b), 0), ends.reduce((a, b) => Math.max(a, b), 0)]);
  const title = `${state.score} for ${state.target}, ${example ? "in this example" : "on average"}`;
  return (
    <section class="ics-rows" aria-label={title} data-explanation={example ? "local" : "global"}>
      <b>{title}</b>
      <div>
        {(example?.scores ?? overall).map((score, i) => (
          <div key={concepts[i].name} class={`ics-row ics-is-${score.verdict}`}>
            <span class="ics-concept">
              {example?.regions[i] && example.preview.image && (
                <RegionThumb item={{ ...example, name: "" }} region={example.regions[i]} columns={[]} />
              )}
              <span class="ics-name" title={concepts[i].name}>
                {concepts[i].name}
              </span>
            </span>
            <svg height={ROW_HEIGHT - 9} aria-hidden="true">
              <g transform="scale(1 0.74)">
                <Marks x={x} mark={{ ...score, shape: undefined }} />
              </g>
            </svg>
            <span class="ics-value">{score.value === null ? "–" : signed(score.value)}</span>
            <span class="ics-verdict">{score.words}</span>
          </div>
        ))}
        <div class="ics-row">
          <span />
          <svg height={18} aria-hidden="true">
            <Axis x={x} />
          </svg>
        </div>
      </div>
    </section>
  );
}

export function Concepts({ state }: { state: QuizState }) {
  return (
    <div class="ics-cards">
      {state.concepts.map(({ name, meaning, marked, items, negatives }) => (
        <div key={name} class="ics-card">
          <b>{name}</b>
          {meaning && <p class="ics-quiet">{meaning}</p>}
          <div class="ics-samples">
            {items.map((item, i) =>
              item.region && !item.preview.row ? (
                <RegionThumb key={i} item={{ ...item, name: "" }} region={item.region} columns={[]} />
              ) : (
                <Thumb key={i} preview={item.preview} alt={item.preview.row ? "" : `With ${name}`} marked={marked} />
              ),
            )}
          </div>
          {negatives.length > 0 && <p class="ics-quiet">as against these:</p>}
          <div class="ics-samples">
            {negatives.map((preview, i) => (
              <Thumb key={i} preview={preview} alt={preview.row ? "" : `After the edit ${name}`} marked={marked} />
            ))}
          </div>
        </div>
      ))}
    </div>
  );
}
