import { useState } from "preact/hooks";
import { percent, signed } from "../shared/format";
import { Accuracies, BeforeAndAfter, Checklist } from "./Decision";
import type { Opener } from "./host";
import { Next } from "./Next";
import { Pictures } from "./Pictures";
import type { AuditState, FindingCard } from "./protocol";

function Card({ card, open }: { card: FindingCard; open: Opener }) {
  const { sheet, concept, title, reading, shortcut, effect, columns, pictures, flipped, swapped, nextSteps } = card;
  const heading = (
    <div class="ics-bar">
      <button type="button" class="ics-lead" disabled={!open} onClick={() => open?.({ sheet, concept })}>
        {title}
      </button>
      {shortcut && <b class="ics-badge">⚑ possible shortcut</b>}
      <b class="ics-size">{flipped === null ? `effect ${signed(effect, 2)}` : `flips ${percent(flipped)}`}</b>
    </div>
  );
  if (swapped.length) {
    return (
      <li class={shortcut ? "ics-shortcut ics-cue" : "ics-cue"}>
        {heading}
        <BeforeAndAfter
          examples={shortcut ? swapped : swapped.filter((_, place) => place % 2 === 0)}
          open={open && ((own, example) => open({ sheet: own, concept: own === sheet ? concept : undefined, example }))}
        />
        <p>{reading}</p>
        {nextSteps && <Next steps={nextSteps} />}
      </li>
    );
  }
  return (
    <li class={shortcut ? "ics-shortcut" : ""}>
      <div>
        {heading}
        <p>{reading}</p>
      </div>
      <Pictures pictures={pictures} columns={columns} open={open && ((example) => open({ sheet, concept, example }))} />
      {nextSteps && <Next steps={nextSteps} />}
    </li>
  );
}

function Cards({ cards, open }: { cards: FindingCard[]; open: Opener }) {
  if (!cards.length) return null;
  return (
    <ol class="ics-findings">
      {cards.map((card) => (
        <Card key={`${card.sheet} ${card.concept}`} card={card} open={open} />
      ))}
    </ol>
  );
}

/** The flags lead, then what was checked, and then whatever else the classes rest on. */
export function Findings({ state, open }: { state: AuditState; open: Opener }) {
  const [all, setAll] = useState(false);
  const { findings, findingCount, shortList } = state;
  const flags = findings.filter((card) => card.shortcut);
  const shown = all ? findings : findings.slice(0, Math.max(shortList, flags.length + 1));
  const others = shown.filter((card) => !card.shortcut);
  return (
    <>
      <Accuracies bars={state.accuracies} />
      <Cards cards={flags} open={open} />
      <Checklist lines={state.checklist} />
      {!findingCount && (
        <p>
          No concept has a clear effect of 0.05 or more on any class. A model often has several, any of which is enough,
          so this does not show that it uses none of them. “Not tested” says what was left out.
        </p>
      )}
      {others.some((card) => !card.swapped.length) && (
        <p class="ics-quiet">
          A concept is something that examples can have, such as a part, a word or their colour. Its effect is how far
          the model's probability for a class, from 0 to 1, falls without it. Ranges are 95% intervals.
        </p>
      )}
      <Cards cards={others} open={open} />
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
