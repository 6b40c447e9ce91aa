// The ways to add a concept, and what is drawn or ticked for one meanwhile.
import { useState } from "preact/hooks";
import { toggled } from "../shared/format";
import { Group } from "../shared/Group";
import { frozen } from "../shared/host";
import { EditPanel } from "./EditPanel";
import type { Drawing } from "./Example";
import { FindPanel } from "./FindPanel";
import type { ConceptHost } from "./host";
import { type Draft, EMPTY, NewPanel } from "./NewPanel";
import { PhrasePanel } from "./PhrasePanel";
import type { Box, ConceptItem } from "./protocol";

const WAYS = ["New edit", "New concept", "New phrase", "Find concepts"] as const;

/** `shown` is the large example, and `visible` those on the strip's page. `measured` is told of a new edit. */
export function useAdding(host: ConceptHost, shown: ConceptItem | undefined, visible: number[], measured: () => void) {
  const { layer, phrases, finding, edits } = host.state;
  const [way, setWay] = useState<(typeof WAYS)[number] | null>(null);
  const [cover, setCover] = useState<number[] | null>(null);
  const [draft, setDraft] = useState(EMPTY);
  const edit = (part: Partial<Draft>) => setDraft((old) => ({ ...old, ...part }));
  const close = () => setWay(null);
  const offered = { "New edit": true, "New concept": !!layer, "New phrase": !!phrases, "Find concepts": !!finding };
  const isLonePicture = !!shown?.preview.image && !shown.preview.slices && !shown.preview.others;
  const making = way === "New concept" && !frozen(host);

  let drawing: Drawing | undefined;
  if (making && isLonePicture) {
    drawing = { boxes: draft.boxes, add: (box: Box) => edit({ boxes: [...draft.boxes, box] }) };
  } else if (way === "New edit" && edits?.box && shown && !frozen(host)) {
    drawing = { boxes: cover ? [{ example: shown.index, edges: cover }] : [], add: (box: Box) => setCover(box.edges) };
  }
  const toggle = (index: number) => edit({ examples: toggled(draft.examples, index) });
  const button = (
    <button type="button" aria-label="Add a concept" aria-expanded={!!way} onClick={() => setWay(way ? null : WAYS[0])}>
      + Add
    </button>
  );
  const panel = way && (
    <div class="ics-adding">
      <Group label="Ways to add a concept" class="ics-tabs">
        {WAYS.filter((name) => offered[name]).map((name) => (
          <button key={name} type="button" aria-expanded={way === name} onClick={() => setWay(name)}>
            {name}
          </button>
        ))}
      </Group>
      {way === "New edit" && (
        <EditPanel
          host={host}
          box={cover}
          added={() => {
            setCover(null);
            close();
            measured();
          }}
        />
      )}
      {way === "New concept" && (
        <NewPanel
          host={host}
          draft={draft}
          edit={edit}
          visible={visible}
          pictures={isLonePicture}
          added={() => {
            setDraft(EMPTY);
            close();
          }}
        />
      )}
      {way === "New phrase" && <PhrasePanel host={host} added={close} />}
      {way === "Find concepts" && <FindPanel host={host} found={close} />}
    </div>
  );
  return { button, panel, drawing, ticks: making ? { chosen: draft.examples, toggle } : undefined };
}
