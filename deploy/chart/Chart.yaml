apiVersion: v2
name: crd-lifeguard
description: Refuses to remove an operator while dependent custom resources remain, and rescues orphaned CRDs.
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy is generally available from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [crd, helm, admission, conversion]
