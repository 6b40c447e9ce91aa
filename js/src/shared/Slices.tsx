// A volume or a video, shown one slice at a time.
import type { Shown, Slices } from "./protocol";

/** The position among the slices on show: the one wanted, or else the middle. */
export function sliceOf({ slices }: Shown, wanted: number | null): number {
  const count = slices?.images.length ?? 1;
  return Math.min(wanted ?? Math.floor(count / 2), count - 1);
}

export function imageOf(shown: Shown, wanted: number | null): string | undefined {
  return shown.slices?.images[sliceOf(shown, wanted)] ?? shown.image;
}

export function SliceSlider({ slices, value, set }: { slices: Slices; value: number; set(to: number): void }) {
  const where = `${slices.unit} ${slices.at[value]} of 0–${slices.count - 1}`;
  return (
    <label class="ics-slider">
      <input
        type="range"
        aria-label={slices.unit === "frame" ? "Frame" : "Slice"}
        aria-valuetext={where}
        min={0}
        max={slices.images.length - 1}
        value={value}
        onInput={(event) => set(event.currentTarget.valueAsNumber)}
      />
      <span class="ics-quiet">{where}</span>
    </label>
  );
}
