// Stand-ins for record systems. Each adds its vendor's published rules to the store; none is the vendor's own server.
const refusal = (status, code, expression) => ({
  status,
  body: { resourceType: 'OperationOutcome', issue: [{ severity: 'error', code, expression: expression && [expression] }] },
});
const firstBroken = (rules) => Object.keys(rules).find((element) => !rules[element]);
const kindOf = (path) => path.split(/[/?]/)[0];
const resourcesIn = (body) => (body?.resourceType === 'Bundle' ? (body.entry ?? []).map((e) => e.resource) : [body]);
const only = (object, names) => Object.fromEntries(Object.entries(object).filter(([name]) => names.includes(name)));
const LOINC = 'http://loinc.org';
const NOTE_TYPES = ['11488-4', '18842-5', '34117-2', '28570-0', '11506-3', '34111-5', '34746-8', '11504-8'];

// A document is filed with only these elements, and with its content behind a URL.
class DocumentStore {
  constructor(store, base) {
    Object.assign(this, { store, base });
  }

  async answer(request) {
    const { method, path } = request;
    const kind = kindOf(path);
    if (!['Patient', 'Encounter', 'DocumentReference', 'Binary'].includes(kind)) return this.unknown();
    if (method === 'GET') return this.get(request, kind, new URLSearchParams(path.split('?')[1]));
    if (kind !== 'DocumentReference' || path.includes('?') || !this.methods.includes(method)) return refusal(405, 'not-supported');
    const document = JSON.parse(request.body);
    const broken = await this.fault(document, request);
    if (broken) return refusal(this.refusalStatus, 'business-rule', broken);
    const { contentType, data, title } = document.content[0].attachment;
    const binary = await this.store.createResource({ resourceType: 'Binary', contentType, data });
    const filed = this.filed(document, { contentType, title, url: `Binary/${binary.id}` });
    return this.store.answer({ ...request, body: JSON.stringify(filed) });
  }

  get(request, kind, query) {
    if (kind !== 'DocumentReference' || !request.path.includes('?')) return this.store.answer(request);
    if (!query.has('patient') || query.has('identifier')) return refusal(400, 'invalid');
    return this.store.answer(request);
  }
}

// Epic's DocumentReference.Create (Clinical Notes), by one team's review of its specification and tests of its sandbox.
class Epic extends DocumentStore {
  methods = ['POST'];
  refusalStatus = 400;
  offered = ['DocumentReference'];
  unknown = () => ({ status: 403, body: '' });

  async fault({ status, docStatus, type, subject, content, context }) {
    const visit = context?.encounter?.[0]?.reference;
    const encounter = visit && (await this.store.answer({ method: 'GET', path: visit })).body;
    return firstBroken({
      status: status === 'current',
      docstatus: ['final', 'preliminary'].includes(docStatus),
      'type/coding': type?.coding?.some((c) => (c.system === LOINC ? NOTE_TYPES.includes(c.code) : /^urn:oid:/.test(c.system))),
      'context/encounter': subject?.reference && encounter?.subject?.reference === subject.reference,
      'content/attachment': content?.[0]?.attachment?.contentType === 'text/plain' && content[0].attachment.data,
    });
  }

  filed(document, attachment) {
    const kept = only(document, ['resourceType', 'status', 'docStatus', 'type', 'subject', 'author']);
    return { ...kept, content: [{ attachment: only(attachment, ['contentType', 'url']) }], context: only(document.context, ['encounter']) };
  }

  tidy(reply) {
    if (reply.status === 201) reply.headers = { Location: /DocumentReference\/[^/]+/.exec(reply.headers.Location)[0] };
  }
}

// Oracle Health Millennium, by content/millennium/r4 and lib/resources/r4 of github.com/cerner/fhir.cerner.com.
class Oracle extends DocumentStore {
  methods = ['POST', 'PUT'];
  refusalStatus = 422;
  offered = ['DocumentReference'];
  unknown = () => refusal(404, 'not-found');

  fault({ status, docStatus, type, subject, author, content, context }, { method, headers }) {
    const systems = (type?.coding ?? []).map((coding) => coding.system);
    const text = ['text/html', 'text/rtf', 'application/xml', 'application/xhtml+xml', ...(method === 'POST' ? ['text/plain'] : [])];
    const types = ['application/pdf', ...text.map((each) => `${each};charset=utf-8`)];
    return firstBroken({
      'DocumentReference.meta.versionId': method === 'POST' || headers['if-match'],
      'DocumentReference.status': status === 'current' || (method === 'PUT' && status === 'entered-in-error'),
      'DocumentReference.docStatus': ['final', 'amended'].includes(docStatus),
      'DocumentReference.type': systems.length && (systems.every((s) => s === LOINC) || /^[^,]+\/codeSet\/72$/.test(systems.join())),
      'DocumentReference.subject': /^Patient\//.test(subject?.reference),
      'DocumentReference.author': (author ?? []).every((each) => /^Practitioner\//.test(each.reference)),
      'DocumentReference.content': content?.length === 1 && content[0].attachment.data,
      'DocumentReference.content.attachment.contentType': types.includes(content?.[0].attachment.contentType),
      'DocumentReference.context.period.end': /T\d/.test(context?.period?.end),
    });
  }

  // A LOINC type reads back beside the local code that it was mapped to.
  filed(document, attachment) {
    const kept = only(document, ['resourceType', 'id', 'status', 'docStatus', 'subject', 'author', 'date']);
    const local = { system: 'https://fhir.cerner.com/tenant/codeSet/72', code: '1' };
    const coding = document.type.coding[0].system === LOINC ? [local, ...document.type.coding] : document.type.coding;
    const content = [{ attachment: { ...attachment, url: `${this.base}/${attachment.url}` } }];
    return { ...kept, type: { coding }, content, context: only(document.context, ['encounter', 'period']) };
  }
}

// HAPI's JPA server, by BaseHapiFhirDao and DeleteConflictService.
class Hapi {
  constructor(store) {
    this.store = store;
  }

  answer(request) {
    const { method, path, headers } = request;
    if (method === 'DELETE' && this.#indexedReferences().includes(path)) return refusal(409, 'processing');
    if (!request.body || /SECURITY_LABEL/.test(headers['x-meta-snapshot-mode'])) return this.store.answer(request);
    const body = JSON.parse(request.body);
    for (const resource of resourcesIn(body)) {
      const before = this.store.all(resource.resourceType).find(({ id }) => id === resource.id)?.meta.security;
      if (before) resource.meta = { ...resource.meta, security: [...before, ...(resource.meta?.security ?? [])] };
    }
    return this.store.answer({ ...request, body: JSON.stringify(body) });
  }

  #indexedReferences() {
    const entities = this.store.all('Provenance').flatMap(({ entity }) => entity.map(({ what }) => what));
    const related = this.store.all('DocumentReference').flatMap(({ context }) => context?.related ?? []);
    return [...entities, ...related].map(({ reference }) => reference);
  }
}

// Medplum's server, by its repo.ts, response.ts and rewrite.ts, in a project without `transaction-bundles`.
class Medplum {
  constructor(store) {
    this.store = store;
  }

  async answer(request) {
    const puts = JSON.parse(request.body || '{}').entry?.filter((e) => e.request.method === 'PUT') ?? [];
    const isNew = ({ resource }) => resource.id && !this.store.all(resource.resourceType).some(({ id }) => id === resource.id);
    if (puts.some(isNew)) return refusal(404, 'not-found'); // only a super admin may choose an id
    const reply = await this.store.answer(request, false);
    if (reply.body.resourceType === 'Binary' && /^application\/fhir\+json/.test(request.headers.accept)) {
      return { ...reply, body: only(reply.body, ['resourceType', 'id', 'meta', 'contentType']) };
    }
    return reply;
  }
}

export const VENDORS = { epic: Epic, oracle: Oracle, hapi: Hapi, medplum: Medplum };
