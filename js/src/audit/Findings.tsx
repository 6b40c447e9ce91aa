import { useState } from "preact/hooks";
import { useGroup } from "../shared/Group";
import { Accuracies, BeforeAndAfter, Checklist } from "./Decision";
import type { Opener } from "./host";
import { Next } from "./Next";
import { Pictures } from "./Pictures";
import type { AuditState, FindingCard } from "./protocol";

interface Props {
  open: Opener;
  /** Whether the model is at hand to explain an example. */
  explains: boolean;
}

export function Heading({ card, open }: { card: FindingCard; open?(): void }) {
  return (
    <div class="ics-bar">
      {open ? (
        <button type="button" class="ics-lead" onClick={open}>
          {card.title}
        </button>
      ) : (
        <b>{card.title}</b>
      )}
      {card.shortcut && <b class="ics-badge">⚑ possible shortcut</b>}
      <b class="ics-size">{card.size}</b>
    </div>
  );
}

function Card({ card, open, explains }: Props & { card: FindingCard }) {
  const { sheet, concept, sentence, more, shortcut, columns, pictures, swapped, nextSteps } = card;
  const item = useGroup<HTMLLIElement>();
  return (
    <li ref={item} class={`${shortcut ? "ics-shortcut" : ""} ${swapped.length ? "ics-cue" : ""}`}>
      <Heading card={card} open={open && (() => open({ sheet, concept }))} />
      {swapped.length ? (
        <BeforeAndAfter
          examples={shortcut ? swapped : swapped.filter((_, place) => place % 2 === 0)}
          open={
            open &&
            ((own, example, why) => open({ sheet: own, concept: own === sheet ? concept : undefined, example, why }))
          }
          explains={explains}
        />
      ) : (
        <Pictures
          pictures={pictures}
          columns={columns}
          open={open && ((example, why) => open({ sheet, concept, example, why }))}
          explains={explains}
        />
      )}
      <div class="ics-said">
        <p>{sentence}</p>
        {nextSteps && (
          <p>
            <b>What to do.</b> {nextSteps.remedy}
          </p>
        )}
        {more && (
          <details>
            <summary>The evidence</summary>
            <p>{more}</p>
          </details>
        )}
        {nextSteps && <Next lines={nextSteps.lines} />}
      </div>
    </li>
  );
}

function Cards({ cards, ...props }: Props & { cards: FindingCard[] }) {
  if (!cards.length) return null;
  return (
    <ol class="ics-findings">
      {cards.map((card) => (
        <Card key={`${card.sheet} ${card.concept}`} card={card} {...props} />
      ))}
    </ol>
  );
}

/** The flags lead, then what was checked, and then whatever else the classes rest on. */
export function Findings({ state, ...props }: Props & { state: AuditState }) {
  const [all, setAll] = useState(false);
  const { findings, findingCount, shortList } = state;
  const flags = findings.filter((card) => card.shortcut);
  const shown = all ? findings : findings.slice(0, Math.max(shortList, flags.length + 1));
  const others = shown.filter((card) => !card.shortcut);
  return (
    <>
      <Accuracies bars={state.accuracies} />
      <Cards cards={flags} {...props} />
      <Checklist lines={state.checklist} />
      <p class="ics-summary">{state.headlines.join(" ")}</p>
      {!findingCount && (
        <p>
          Nothing stands out: no cue turns many answers, and no other concept has a clear effect of 0.05 or more. A
          model often has several, any of which is enough, so it may still use some. “Not tested” says what was left
          out.
        </p>
      )}
      {others.some((card) => !card.swapped.length) && (
        <p class="ics-quiet">
          A concept is something that examples can have, such as a part, a word or their colour. Its effect is how much
          it adds to the model's probability for a class, from 0 to 1. Ranges are 95% intervals.
        </p>
      )}
      <Cards cards={others} {...props} />
      {shown.length < findingCount && (
        <div class="ics-bar">
          <span class="ics-quiet">
            These are the first {shown.length} of {findingCount.toLocaleString("en")} findings. The overview has all.
          </span>
          {shown.length < findings.length && (
            <button type="button" class="ics-control-only" onClick={() => setAll(true)}>
              Show more
            </button>
          )}
        </div>
      )}
    </>
  );
}
