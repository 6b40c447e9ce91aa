import type { File as Upload } from "./protocol";

const UNTOUCHED_BYTES = 150_000;
const SHORT_SIDE = 512;
/** In base64 these must fit one message to the kernel, and one over 10 MiB breaks the connection. */
export const MOST_BYTES = 7_500_000;

async function shrink(file: File): Promise<Blob> {
  if (file.size <= UNTOUCHED_BYTES) return file;
  const bitmap = await createImageBitmap(file).catch(() => null);
  if (!bitmap) return file; // Pillow reads formats that browsers do not
  const scale = Math.min(1, SHORT_SIDE / Math.min(bitmap.width, bitmap.height));
  const canvas = new OffscreenCanvas(Math.round(bitmap.width * scale), Math.round(bitmap.height * scale));
  const context = canvas.getContext("2d");
  if (!context) return file;
  Object.assign(context, { fillStyle: "white", imageSmoothingQuality: "high" });
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 });
}

function encode(blob: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split("base64,")[1] ?? "");
    reader.onerror = () => reject(new Error("A file could not be read. Drop pictures, not folders."));
    reader.readAsDataURL(blob);
  });
}

/** `held` and these files together, made small enough for one message. */
export async function readUploads(files: File[], held: Upload[] = []): Promise<Upload[]> {
  const all = [...held];
  let size = all.reduce((sum, { data }) => sum + (data.length * 3) / 4, 0);
  for (const file of files.filter(({ name }) => !name.startsWith("."))) {
    const blob = await shrink(file);
    size += blob.size;
    if (size > MOST_BYTES) {
      const figure = `${(size / 1e6).toFixed(1)} MB, over the limit of ${MOST_BYTES / 1e6} MB`;
      throw new Error(`With ${file.name} the files come to ${figure}. Drop fewer, or pass their folder from Python.`);
    }
    all.push({ name: file.name, data: await encode(blob) });
  }
  return all;
}
