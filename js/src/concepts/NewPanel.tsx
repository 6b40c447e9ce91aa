import { plural } from "../shared/format";
import { act, frozen } from "../shared/host";
import { Drop, useDrops } from "./changes";
import type { ConceptHost } from "./host";
import type { Box, File as Upload } from "./protocol";

export interface Draft {
  name: string;
  examples: number[];
  boxes: Box[];
  files: Upload[];
  text: string;
}

export const EMPTY: Draft = { name: "", examples: [], boxes: [], files: [], text: "" };

interface Props {
  host: ConceptHost;
  draft: Draft;
  edit(change: Partial<Draft>): void;
  /** The examples on the strip's page. */
  visible: number[];
  pictures: boolean;
  added(): void;
}

export function NewPanel({ host, draft, edit, visible, pictures, added }: Props) {
  const { accepts } = host.state;
  const why = frozen(host);
  const drops = useDrops((files) => edit({ files }), draft.files);
  if (why) return <p class="ics-quiet">{why}</p>;
  const { examples, boxes, files } = draft;
  const name = draft.name.trim();
  const texts = draft.text.split("\n").filter((line) => line.trim());
  const count = examples.length + boxes.length + files.length + texts.length;
  return (
    <form
      class="ics-new"
      onSubmit={(event) => {
        event.preventDefault();
        act(host, "add", { name, examples, boxes, files, texts }).then((done) => done && added());
      }}
    >
      <div class="ics-cards">
        <div class="ics-card">
          <b>Tick examples in the strip</b>
          <p>{plural(examples.length, "example")} ticked.</p>
          <button type="button" onClick={() => edit({ examples: [...new Set([...examples, ...visible])] })}>
            Tick this page
          </button>
        </div>
        {pictures && (
          <div class="ics-card">
            <b>Drag boxes on the large picture</b>
            <p>{plural(boxes.length, "box", "boxes")} drawn.</p>
            <button type="button" disabled={!boxes.length} onClick={() => edit({ boxes: boxes.slice(0, -1) })}>
              Undo the last box
            </button>
          </div>
        )}
        {accepts === "pictures" && (
          <div class="ics-card">
            <b>Bring pictures of your own</b>
            <p>{plural(files.length, "file")} ready.</p>
            <Drop label="Drop or choose pictures" drops={drops} />
            <ul class="ics-files" aria-label="Files that are ready">
              {files.map((file, i) => (
                <li key={i}>
                  <span class="ics-name" title={file.name}>
                    {file.name}
                  </span>
                  <button
                    type="button"
                    data-once
                    aria-label={`Leave out ${file.name}`}
                    onClick={() => edit({ files: files.filter((other) => other !== file) })}
                  >
                    ×
                  </button>
                </li>
              ))}
            </ul>
          </div>
        )}
        {accepts === "texts" && (
          <label class="ics-card">
            <b>Type sentences, one a line</b>
            <textarea rows={4} value={draft.text} onInput={(event) => edit({ text: event.currentTarget.value })} />
          </label>
        )}
      </div>
      <div class="ics-bar">
        <input
          aria-label="Name of the new concept"
          placeholder="Name"
          value={draft.name}
          onInput={(event) => edit({ name: event.currentTarget.value })}
        />
        <button type="submit" class="ics-primary" disabled={!name || count < 2 || !!host.status.job}>
          Add concept
        </button>
        <button type="button" disabled={!count} onClick={() => edit({ ...EMPTY, name: draft.name })}>
          Clear
        </button>
        <span class="ics-quiet">
          {plural(count, "item")}
          {count < 10 && "; with fewer than 10, little can be found"}.
        </span>
      </div>
    </form>
  );
}
