// The records of one page in IndexedDB. Python creates and reads them; here they are only strings by key.

const STORE_NAME = "records";

function waitForRequest(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = request.oncomplete = () => resolve(request.result);
    request.onerror = request.onabort = request.onblocked = () => reject(request.error);
  });
}

export class PageStorage {
  #database;
  #unsaved = new Map(); // key to text, or to null for a deletion

  constructor(name) {
    this.#database = Promise.resolve().then(() => {
      const request = indexedDB.open(name);
      request.onupgradeneeded = () => request.result.createObjectStore(STORE_NAME);
      return waitForRequest(request);
    });
  }

  get hasUnsavedRecords() {
    return [...this.#unsaved.values()].some((text) => text !== null);
  }

  // Resolves to every record by key, or to none if storage is unavailable.
  async readRecords() {
    try {
      const store = (await this.#database).transaction(STORE_NAME).objectStore(STORE_NAME);
      const [keys, texts] = await Promise.all([store.getAllKeys(), store.getAll()].map(waitForRequest));
      return Object.fromEntries(keys.map((key, index) => [key, texts[index]]));
    } catch {
      return {};
    }
  }

  // Writes `records` and those of earlier failed writes in one transaction. Resolves to whether it succeeded.
  async writeRecords(records) {
    for (const [key, text] of Object.entries(records)) this.#unsaved.set(key, text);
    try {
      const transaction = (await this.#database).transaction(STORE_NAME, "readwrite");
      const [store, batch] = [transaction.objectStore(STORE_NAME), [...this.#unsaved]];
      for (const [key, text] of batch) text === null ? store.delete(key) : store.put(text, key);
      await waitForRequest(transaction);
      for (const [key, text] of batch) if (this.#unsaved.get(key) === text) this.#unsaved.delete(key);
      return true;
    } catch {
      return false;
    }
  }
}
