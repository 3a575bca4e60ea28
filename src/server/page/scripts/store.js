// The browser's storage: IndexedDB for messages, and Web Storage for small values. Any of it may be full or blocked.

let database = null;

function openDatabase() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open("ridge", 1);
    request.onupgradeneeded = () => request.result.createObjectStore("messages", { keyPath: "id" });
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

// Resolves with the result of the request that `act` makes, once that is committed.
async function transact(mode, act) {
  try {
    const transaction = (await (database ??= openDatabase())).transaction("messages", mode);
    const request = act(transaction.objectStore("messages"));
    transaction.commit();  // at once, since the page may be closing
    return await new Promise((resolve, reject) => {
      transaction.oncomplete = () => resolve(request?.result);
      transaction.onabort = () => reject(transaction.error);
    });
  } catch (error) {
    database = null;  // clearing the site's data closes it
    throw error;
  }
}

const readRecords = () => transact("readonly", (store) => store.getAll());
const writeRecord = (record) => transact("readwrite", (store) => store.put(record));
const eraseRecords = (ids) => transact("readwrite", (store) => ids.forEach((id) => store.delete(id)));

// `storage` is "localStorage", which all tabs share, or "sessionStorage", which is this tab's.
function recall(storage, name) {
  try {
    return window[storage].getItem(`ridge.${name}`);
  } catch {
    return null;
  }
}

// Says whether it could.
function remember(storage, name, text) {
  try {
    window[storage].setItem(`ridge.${name}`, text);
    return true;
  } catch {
    return false;
  }
}
