// Adding and removing examples, and taking a removal or a merge back.
import { useState } from "preact/hooks";
import { takingDrops } from "../shared/controls";
import { useInSight } from "../shared/hooks";
import { act, frozen } from "../shared/host";
import type { ConceptHost } from "./host";
import type { File as Upload } from "./protocol";
import { readUploads } from "./uploads";

/** `take` gets the files that are dropped, after those already `held`. */
export function useDrops(take: (files: Upload[]) => void, held?: Upload[]) {
  const [error, setError] = useState<string>();
  function read(files: FileList | null | undefined) {
    if (!files?.length) return;
    setError(undefined);
    readUploads([...files], held).then(take, (failure) => setError(failure.message));
  }
  return { read, error };
}

type Drops = ReturnType<typeof useDrops>;

export function Drop({ label, why, drops: { read, error } }: { label: string; why?: string | null; drops: Drops }) {
  return (
    <>
      <label class="ics-drop" title={why ?? undefined} {...takingDrops((files) => why || read(files))}>
        {label}
        <input
          type="file"
          accept="image/*"
          multiple
          disabled={!!why}
          onChange={(event) => {
            read(event.currentTarget.files);
            event.currentTarget.value = "";
          }}
        />
      </label>
      {error && (
        <span class="ics-error" role="alert">
          {error}
        </span>
      )}
    </>
  );
}

export function AddExample({ host, drops }: { host: ConceptHost; drops: Drops }) {
  const { accepts } = host.state;
  const [text, setText] = useState("");
  const why = frozen(host);
  if (accepts === "pictures") return <Drop label="Add a picture" why={why} drops={drops} />;
  if (accepts !== "texts") return null;
  return (
    <form
      class="ics-field"
      onSubmit={(event) => {
        event.preventDefault();
        act(host, "examples", { texts: [text] }).then((done) => done && setText(""));
      }}
    >
      <input
        aria-label="A new example"
        placeholder="A new example"
        value={text}
        disabled={!!why}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      <button type="submit" disabled={!!why || !text.trim()} title={why ?? undefined}>
        Add
      </button>
    </form>
  );
}

export function RemoveExample({ host }: { host: ConceptHost }) {
  const { example, state } = host;
  if (example === null || state.count < 2 || frozen(host)) return null;
  return (
    <button
      type="button"
      data-once
      disabled={!!host.status.job}
      title="Leaves it out of the scores. Your own data is not changed."
      onClick={() => act(host, "omit", { example, of: state.key })}
    >
      Leave it out
    </button>
  );
}

export function Undo({ host }: { host: ConceptHost }) {
  const { removed } = host.state;
  const notice = useInSight<HTMLDivElement>(removed);
  if (!removed || frozen(host)) return null;
  return (
    <div ref={notice} class="ics-notice" role="status">
      <span>{removed}</span>
      <button type="button" data-once disabled={!!host.status.job} onClick={() => act(host, "undo", {})}>
        Undo
      </button>
    </div>
  );
}
