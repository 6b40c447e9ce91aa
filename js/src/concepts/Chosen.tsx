// The chosen concept: an example with it and without, one sentence, and its controls.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { classWords } from "../shared/format";
import { useGroup } from "../shared/Group";
import { useAnswer } from "../shared/hooks";
import { AfterEdit } from "./AfterEdit";
import { type Drawing, Example } from "./Example";
import type { ConceptHost } from "./host";
import { ownScore, type View } from "./lines";
import type { ConceptItem } from "./protocol";

interface Props {
  host: ConceptHost;
  view: View;
  concept: number;
  /** The selected example, or else the one that shows the concept best. */
  shown?: ConceptItem;
  /** Whether the user has chosen anything yet. Until then, the model is left alone. */
  asked: boolean;
  /** Whether a number for this example is on its way, or why none will come. */
  waiting?: string;
  drawing?: Drawing;
  /** Stands beside the example's name. */
  why: ComponentChildren;
  children: ComponentChildren;
}

function About({ host, item }: { host: ConceptHost; item: ConceptItem }) {
  const { classes, target } = host.state;
  const isWrong = item.label !== null && item.label !== item.predicted;
  return (
    <span class="ics-about">
      {item.preview.text === undefined && (
        <span class="ics-name ics-quiet" title={item.name}>
          {item.preview.row ? "row" : "example"} {item.name}
        </span>
      )}
      {(isWrong || item.predicted !== target) && <span>The model says {classWords(classes[item.predicted])}.</span>}
      {isWrong && <b class="ics-flag">✗ A mistake: its label is {classWords(classes[item.label ?? 0])}.</b>}
    </span>
  );
}

export function Chosen({ host, view, concept, shown, asked, waiting, drawing, why, children }: Props) {
  const { state, drawn } = view;
  const row = state.rows[concept];
  const [slice, setSlice] = useState<number | null>(null);
  const section = useGroup<HTMLElement>();
  const hasMap = row.ics.value !== null && !shown?.preview.row;
  const isEdited = !!row.edit && (drawn === "effect" || !hasMap);
  const { value: changed } = useAnswer(host, "after", shown && isEdited ? { of: [shown.index, concept] } : null);
  const own = ownScore({ ...view, item: shown }, concept);
  const effect = shown?.effects[concept];
  return (
    <section ref={section} class="ics-chosen" aria-label="The chosen concept">
      <b class="ics-name ics-title" title={row.title}>
        {row.title} {row.title !== row.name && <small class="ics-quiet">{row.name}</small>}
      </b>
      {shown && (
        <>
          <div class={`ics-pair ${isEdited ? "ics-paired" : ""}`}>
            <Example
              host={host}
              item={shown}
              concept={concept}
              mapped={hasMap && !isEdited && !drawing && asked}
              pieces={changed?.pieces?.[0]}
              drawing={drawing}
              slice={slice}
              setSlice={setSlice}
            />
            {isEdited && effect && (
              <AfterEdit
                item={shown}
                caption={row.edit ?? ""}
                fall={effect.value ?? waiting ?? effect.sentence}
                changed={changed}
                slice={slice}
              />
            )}
          </div>
          <div class="ics-bar ics-apart">
            <About host={host} item={shown} />
            {why}
          </div>
        </>
      )}
      <p class="ics-gist" aria-live="polite">
        {state.count > 1 && <span class="ics-quiet">Over all the examples: </span>}
        {row[drawn].sentence}
      </p>
      {view.item && own && state.count > 1 && !(isEdited && drawn === "effect") && (
        <p>
          <span class="ics-quiet">In this one: </span>
          {own.sentence}
        </p>
      )}
      {row.found && <p class="ics-quiet">{row.found.facts}</p>}
      {children}
    </section>
  );
}
