// The images of the next message, which are pasted, dropped or chosen. They are kept as data URLs.

const SENT_AS_THEY_ARE = ["image/png", "image/jpeg"];
// Every turn sends all of a chat's images again, and a request's size is limited.
const LARGEST_FILE = 3 << 20;
const LONGEST_SIDE = 4096;
const SIDE_OF_LARGE_FILE = 2560;

let attached = [];
let attaching = Promise.resolve();  // until the files that were given have been read

const modelSees = () => chosenModel()?.capabilities.includes("vision") ?? false;
const thumbnail = (src, index) => element("img", { src, alt: `Image ${index + 1}` });

function setAttached(images) {
  attached = images;
  byId("attached").replaceChildren(...images.map((image, index) => element("li", {}, [
    thumbnail(image, index),
    button("✕", () => {
      setAttached(attached.toSpliced(index, 1));
      byId("prompt").focus();
    }, { ariaLabel: `Remove image ${index + 1}` }),
  ])));
}

function dataUrlOf(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: reject });
    reader.readAsDataURL(file);
  });
}

// On white, as the server would show it.
function redrawn(bitmap, longestSide, type) {
  const scale = Math.min(1, longestSide / Math.max(bitmap.width, bitmap.height));
  const canvas = element("canvas", { width: Math.ceil(bitmap.width * scale), height: Math.ceil(bitmap.height * scale) });
  const pen = Object.assign(canvas.getContext("2d"), { fillStyle: "white", imageSmoothingQuality: "high" });
  pen.fillRect(0, 0, canvas.width, canvas.height);
  pen.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL(type, 0.92);
}

// It takes whatever the browser can show, and throws for anything else.
async function readImage(file) {
  const bitmap = await createImageBitmap(file);
  const isAsItIs = SENT_AS_THEY_ARE.includes(file.type) && Math.max(bitmap.width, bitmap.height) <= LONGEST_SIDE;
  if (file.size <= LARGEST_FILE) {
    const exact = isAsItIs ? await dataUrlOf(file) : redrawn(bitmap, LONGEST_SIDE, "image/png");
    if (isAsItIs || exact.length <= LARGEST_FILE) return exact;
  }
  return redrawn(bitmap, SIDE_OF_LARGE_FILE, "image/jpeg");
}

function warnOfBlindModel() {
  showNotice("images", "This model reads only text. Choose one that can see images.");
}

function attach(files) {
  hideNotice("images");
  if (!modelSees()) return warnOfBlindModel();
  for (const file of files) {
    attaching = attaching.then(() => readImage(file)).then(
      (image) => setAttached([...attached, image]),
      () => showNotice("images", `${file.name} is not an image that this browser can read.`));
  }
  byId("prompt").focus();
}

// Office programs put a picture of copied text beside the text itself.
addEventListener("paste", (event) => {
  const { files, types } = event.clipboardData;
  const isText = types.includes("text/plain") && types.includes("text/html");
  if (!files.length || isText || event.target.closest?.("dialog, .editor")) return;
  event.preventDefault();
  attach([...files]);
});
// Left alone, the browser would open the file in place of the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "drop") attach([...event.dataTransfer.files]);
  });
}
byId("attach").onclick = () => byId("image-files").click();
byId("image-files").onchange = ({ target }) => {
  attach([...target.files]);
  target.value = "";
};
modelEvents.addEventListener("change", () => { byId("attach").hidden = !modelSees(); });
